// Fills the perimeter and planned camera forms from clicks on the map. The form fields hold the state.
import { markFormEdited } from "./form_edits.js";
import { appendSvgElement } from "./svg.js";

const PROMPTS = {
  draw: "Click each corner in order, then save the perimeter.",
  place: "Click the camera's position.",
  aim: "Click a point that the camera faces.",
};

const getMap = () => document.querySelector("#coverage-map svg");
const getCornerField = () => document.querySelector("#perimeter textarea");
const getCameraField = (name) => document.querySelector(`.planned-camera [name=${name}]`);
const getCornerLines = () => getCornerField().value.split("\n").filter((line) => line.trim());
const wrapLongitude = (degrees) => ((degrees + 540) % 360) - 180;
let mode = null; // A key of PROMPTS: what the next click on the map does.

// The coordinates of the SVG's origin, and the degrees per SVG unit of y and of x.
const getGeoreference = () => document.getElementById("coverage-map").dataset.georeference.split(" ").map(Number);

function formatPosition({ x, y }) {
  const [latitude, longitude, latitudeStep, longitudeStep] = getGeoreference();
  return `${(latitude + y * latitudeStep).toFixed(7)}, ${wrapLongitude(longitude + x * longitudeStep).toFixed(7)}`;
}

// Returns the SVG point of decimal degrees, or null for text in another format.
function parsePosition(text) {
  const [latitude, longitude, latitudeStep, longitudeStep] = getGeoreference();
  const [pointLatitude, pointLongitude] = text.split(",").map(Number);
  const point = { x: wrapLongitude(pointLongitude - longitude) / longitudeStep, y: (pointLatitude - latitude) / latitudeStep };
  return Number.isFinite(point.x + point.y) ? point : null;
}

function setFieldValue(field, value) {
  field.value = value;
  markFormEdited(field.form);
}

function drawDraft() {
  const layer = document.getElementById("coverage-draft");
  if (!layer || !getCornerField()) return;
  layer.replaceChildren();
  getMap().classList.toggle("editing", mode !== null);
  if (mode) appendSvgElement(layer, "text", { x: 20, y: 36 }).textContent = PROMPTS[mode];
  if (getCornerField().value !== getCornerField().defaultValue) {
    const corners = getCornerLines().map(parsePosition).filter(Boolean);
    appendSvgElement(layer, "polygon", { points: corners.map(({ x, y }) => `${x},${y}`).join(" ") });
    for (const { x, y } of corners) appendSvgElement(layer, "circle", { cx: x, cy: y, r: 5 });
  }
  const position = parsePosition(getCameraField("position").value);
  const transform = position && `translate(${position.x} ${position.y}) rotate(${getCameraField("heading").valueAsNumber || 0})`;
  if (position) appendSvgElement(layer, "path", { d: "M0 0V-60m-8 12 8-12 8 12", transform });
}

function handleMapClick(point) {
  if (mode === "draw") setFieldValue(getCornerField(), [...getCornerLines(), formatPosition(point)].join("\n"));
  else if (mode === "place") {
    setFieldValue(getCameraField("position"), formatPosition(point));
    mode = "aim";
  } else if (mode === "aim") {
    const { x, y } = parsePosition(getCameraField("position").value) ?? point;
    setFieldValue(getCameraField("heading"), Math.round((Math.atan2(point.x - x, y - point.y) * 180) / Math.PI + 360) % 360);
    mode = null;
  }
}

addEventListener("click", ({ target, clientX, clientY }) => {
  const action = target.dataset?.action;
  if (action === "undo") setFieldValue(getCornerField(), getCornerLines().slice(0, -1).join("\n"));
  else if (action in PROMPTS) {
    mode = action;
    if (action === "draw") setFieldValue(getCornerField(), "");
    getMap().scrollIntoView({ block: "nearest" });
  } else if (target.closest("#coverage-map svg")) {
    handleMapClick(new DOMPoint(clientX, clientY).matrixTransform(getMap().getScreenCTM().inverse()));
  }
  drawDraft();
});
addEventListener("reset", () => {
  mode = null;
  setTimeout(drawDraft);
});
addEventListener("input", drawDraft);
addEventListener("page-updated", drawDraft);
drawDraft();
