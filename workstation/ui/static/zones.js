// The zone editor. Each zone's vertex field holds its state, in percent; pointer input edits that text.
import { markFormEdited } from "./form_edits.js";
import { appendSvgElement } from "./svg.js";

const VERTEX_PATTERN = /^(\d+(?:\.\d+)?),(\d+(?:\.\d+)?)$/;

const form = document.getElementById("settings");
const zoneList = document.getElementById("zones");
const overlay = document.getElementById("zone-overlay");
const isEditable = !form.querySelector("fieldset").disabled;
let selectedRow = null; // The zone to which a click adds a vertex.
let draggedVertex = null;
let savedZones = []; // The saved zones on which the rows are based.

const getInputs = (row) => row.querySelectorAll("input");
const formatVertices = (vertices) => vertices.map((vertex) => vertex.map((value) => +value.toFixed(2))).join(" ");
const formatPoints = (points) => formatVertices(points.map((point) => point.map((fraction) => fraction * 100)));
const getZoneKey = ({ kind, name, points }) => JSON.stringify([kind, name ?? "", formatPoints(points)]);
const getRowKey = (row) => JSON.stringify([row.dataset.kind, getInputs(row)[0].value.trim(), formatVertices(parseVertices(row))]);
const getVertexTokens = (row) => getInputs(row)[1].value.replace(/\s*,\s*/g, ",").split(/\s+/).filter(Boolean);
const parseVertices = (row) => getVertexTokens(row).filter((token) => VERTEX_PATTERN.test(token)).map((token) => token.split(",").map(Number));

function addZoneRow({ kind, name = "", points = [] }) {
  const row = document.getElementById("zone-template").content.firstElementChild.cloneNode(true);
  row.dataset.kind = row.querySelector("span").textContent = kind;
  getInputs(row)[0].value = name ?? "";
  getInputs(row)[1].value = formatPoints(points);
  row.addEventListener("focusin", () => {
    selectedRow = row;
    updateZones();
  });
  row.querySelector("button")?.addEventListener("click", () => {
    row.remove();
    markFormEdited(form);
    updateZones();
  });
  return zoneList.appendChild(row);
}

// Validates the rows, serializes them into the form's `zones` field and redraws the overlay.
function updateZones() {
  const zones = [...zoneList.children].map((row) => {
    const [nameInput, verticesInput] = getInputs(row);
    const vertices = parseVertices(row);
    const isValid = vertices.length >= 3 && vertices.length === getVertexTokens(row).length && vertices.flat().every((value) => value <= 100);
    verticesInput.setCustomValidity(isValid ? "" : "Enter at least three corners, from 0,0 to 100,100");
    // Set the defaults too, so that the form's reset after a save preserves the values.
    for (const input of [nameInput, verticesInput]) input.defaultValue = input.value;
    row.classList.toggle("selected", row === selectedRow);
    return { kind: row.dataset.kind, name: nameInput.value.trim() || null, points: vertices.map((vertex) => vertex.map((value) => +(value / 100).toFixed(4))) };
  });
  form.elements.zones.value = JSON.stringify(zones);
  drawZones();
}

function drawZones() {
  const { width, height } = overlay.getBoundingClientRect();
  overlay.replaceChildren();
  for (const row of zoneList.children) {
    const points = parseVertices(row).map(([x, y]) => [(x * width) / 100, (y * height) / 100]);
    if (!points.length) continue;
    appendSvgElement(overlay, "polygon", { class: row.dataset.kind, points: points.join(" ") });
    const [x, y] = [0, 1].map((axis) => points.reduce((sum, point) => sum + point[axis], 0) / points.length);
    appendSvgElement(overlay, "text", { x, y }).textContent = `${row.dataset.kind} ${getInputs(row)[0].value}`;
    if (isEditable) points.forEach(([cx, cy], index) => (appendSvgElement(overlay, "circle", { cx, cy, r: 8 }).vertex = { row, index }));
  }
}

function moveVertex(event) {
  const { left, top, width, height } = overlay.getBoundingClientRect();
  // Snap to the image edge within 1%, so that a privacy mask leaves no unmasked strip.
  const toPercent = (fraction) => (fraction < 0.01 ? 0 : fraction > 0.99 ? 100 : Math.round(fraction * 1000) / 10);
  const vertices = parseVertices(draggedVertex.row);
  vertices[draggedVertex.index] = [toPercent((event.clientX - left) / width), toPercent((event.clientY - top) / height)];
  getInputs(draggedVertex.row)[1].value = formatVertices(vertices);
  markFormEdited(form);
  updateZones();
}

// Applies the changes to the saved zones since the last call, and keeps the rows that the user has added or edited.
function mergeSavedZones() {
  const oldKeys = savedZones.map(getZoneKey);
  savedZones = JSON.parse(form.dataset.zones);
  const newKeys = savedZones.map(getZoneKey);
  const rows = [...zoneList.children];
  const keys = rows.map(getRowKey);
  rows.filter((_, index) => oldKeys.includes(keys[index]) && !newKeys.includes(keys[index])).forEach((row) => row.remove());
  savedZones.filter((_, index) => ![...oldKeys, ...keys].includes(newKeys[index])).forEach(addZoneRow);
  updateZones();
}

overlay.addEventListener("pointerdown", (event) => {
  draggedVertex = event.target.vertex ?? (selectedRow?.isConnected ? { row: selectedRow, index: parseVertices(selectedRow).length } : null);
  if (!draggedVertex) return;
  selectedRow = draggedVertex.row;
  overlay.setPointerCapture(event.pointerId);
  moveVertex(event);
});
overlay.addEventListener("pointermove", (event) => draggedVertex && moveVertex(event));
overlay.addEventListener("lostpointercapture", () => (draggedVertex = null));
zoneList.addEventListener("input", updateZones);
form.addEventListener("click", ({ target }) => {
  if (!target.dataset.addZone) return;
  markFormEdited(form);
  getInputs(addZoneRow({ kind: target.dataset.addZone }))[0].focus();
});
addEventListener("page-updated", mergeSavedZones);
mergeSavedZones();
new ResizeObserver(drawZones).observe(overlay);
