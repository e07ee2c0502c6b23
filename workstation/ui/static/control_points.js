// The editor for two control points on an image. The form fields hold the state; a click fills them in.
import { markFormEdited } from "./form_edits.js";
import { appendSvgElement } from "./svg.js";

const getRows = () => [...document.querySelectorAll(".control-point")];
const getCoordinateFields = (row) => ["x", "y"].map((axis) => row.querySelector(`[name$=".${axis}"]`));
let selectedIndex = 0; // The point that the next click sets.

function drawControlPoints() {
  const overlay = document.getElementById("control-point-overlay");
  overlay?.replaceChildren();
  getRows().forEach((row, index) => {
    row.classList.toggle("selected", index === selectedIndex);
    const [x, y] = getCoordinateFields(row).map((field) => field.valueAsNumber);
    if (Number.isNaN(x + y)) return;
    for (const radius of [1.5, 11]) appendSvgElement(overlay, "circle", { cx: `${x}%`, cy: `${y}%`, r: radius });
    appendSvgElement(overlay, "text", { x: `${x}%`, y: `${y}%`, dy: y < 15 ? 30 : -17 }).textContent = index + 1;
  });
}

addEventListener("click", ({ target, clientX, clientY }) => {
  const overlay = target.closest("#control-point-overlay");
  const row = getRows()[selectedIndex];
  if (!overlay || !row || row.matches(":disabled")) return;
  const { left, top, width, height } = overlay.getBoundingClientRect();
  const fractions = [(clientX - left) / width, (clientY - top) / height];
  getCoordinateFields(row).forEach((field, axis) => (field.value = +(100 * Math.min(Math.max(fractions[axis], 0), 1)).toFixed(2)));
  markFormEdited(row.closest("form"));
  selectedIndex = 1 - selectedIndex;
  drawControlPoints();
});
addEventListener("focusin", ({ target }) => {
  const row = target.closest(".control-point");
  if (!row) return;
  selectedIndex = getRows().indexOf(row);
  drawControlPoints();
});
addEventListener("input", drawControlPoints);
addEventListener("page-updated", drawControlPoints);
addEventListener("reset", () => setTimeout(drawControlPoints));
drawControlPoints();
