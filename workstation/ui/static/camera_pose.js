// Copies the camera's position from the pose form to the landmark form, and the calibration result back.
import "./control_points.js";
import { markFormEdited } from "./form_edits.js";

const { landmarks: landmarkForm, pose: poseForm } = document.forms;
const COPIED_FIELD_NAMES = ["position", "height", "position_error"];

landmarkForm?.addEventListener("submit", (event) => {
  if (!COPIED_FIELD_NAMES.every((name) => poseForm.elements[name].reportValidity())) {
    event.preventDefault();
    return event.stopPropagation();
  }
  for (const name of COPIED_FIELD_NAMES) {
    const field = poseForm.elements[name];
    landmarkForm.elements[name].value = field.type === "number" ? field.valueAsNumber : field.value;
  }
  const canvas = document.querySelector("canvas[data-camera]");
  landmarkForm.elements.aspect.value = canvas.width / canvas.height;
});

landmarkForm?.addEventListener("request-success", ({ detail: calibration }) => {
  for (const [name, value] of Object.entries(calibration)) poseForm.elements[name].value = value;
  markFormEdited(poseForm);
  poseForm.querySelector("button").focus();
});
