// The pages that add and edit a camera: the connection test, ONVIF discovery and the choice of profile.
import { formatFieldErrors } from "./field_errors.js";
import { markFormEdited } from "./form_edits.js";
import { readFormValues } from "./forms.js";

const NODE_REQUEST_TIMEOUT_MS = 40000;

const getElement = (id) => document.getElementById(id);

// Posts `body` while `button` is disabled, and returns the result, or null with the cause in `status`.
async function callNode(path, body, { form, button, status, progressText }) {
  const showStatus = (textContent, className) => Object.assign(status, { textContent, className });
  if (button.ariaBusy === "true") return null;
  button.ariaBusy = "true";
  showStatus(progressText, "muted");
  try {
    const options = { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
    const response = await fetch(`/api/v1/${path}`, { ...options, signal: AbortSignal.timeout(NODE_REQUEST_TIMEOUT_MS) });
    const result = await response.json();
    if (response.ok) return result;
    showStatus(`✕ ${result.errors ? formatFieldErrors(form, result.errors) : result.detail}`, "text-warning");
  } catch {
    showStatus("✕ The workstation did not respond.", "text-warning");
  } finally {
    button.ariaBusy = null;
  }
  return null;
}

async function testConnection(button) {
  const [form, figure] = [getElement("camera"), getElement("test-result")];
  const [canvas, status] = [figure.querySelector("canvas"), figure.querySelector("p")];
  const { name, area, ...connection } = readFormValues(form);
  const fieldOfView = getElement("field-of-view").valueAsNumber;
  const body = { ...connection, camera_id: Number(form.dataset.cameraId), field_of_view: fieldOfView }; // NaN is sent as null.
  [figure.hidden, canvas.hidden] = [false, true];
  figure.scrollIntoView({ block: "nearest" });
  const result = await callNode("cameras/test", body, { form, button, status, progressText: "Connecting…" });
  if (!result) return;
  const image = await createImageBitmap(new Blob([Uint8Array.from(atob(result.image), (character) => character.charCodeAt(0))]));
  Object.assign(canvas, { width: image.width, height: image.height, hidden: false }).getContext("2d").drawImage(image, 0, 0);
  status.className = "";
  status.textContent =
    `✓ ${result.width}×${result.height} at ${result.fps} fps. With ${fieldOfView ? "a" : "an assumed"} ${result.field_of_view}° field of view, ` +
    `a 0.35 m drone is detected within about ${Math.round(result.detection_range_metres)} m, ` +
    `and recognised within about ${Math.round(result.recognition_range_metres)} m.`;
}

// Fills `list` with a row per item. `describe` returns its title and details.
function showChoices(list, items, describe, buttonText, onChoose) {
  list.replaceChildren(
    ...items.map((item) => {
      const [row, text, title, button] = ["li", "span", "strong", "button"].map((tag) => document.createElement(tag));
      const [titleText, ...details] = describe(item);
      title.textContent = titleText;
      text.append(title, ` ${details.filter(Boolean).join(" · ")}`);
      Object.assign(button, { className: "secondary", textContent: buttonText, ariaLabel: `${buttonText} ${titleText}` });
      button.addEventListener("click", () => onChoose(item));
      row.append(text, button);
      return row;
    }),
  );
}

async function discoverDevices(button) {
  const [form, login, status] = [getElement("camera"), getElement("onvif-login"), getElement("discovery-status")];
  getElement("devices").replaceChildren();
  const result = await callNode("discover", { node: form.elements.node.value }, { form, button, status, progressText: "Searching…" });
  if (!result) return;
  status.textContent = result.items.length
    ? "Select a camera, enter its login and list its profiles."
    : "No camera answered. Enable ONVIF on the camera, or enter its address below.";
  const describe = (device) => [device.name ?? "Camera", device.hardware, device.onvif_address];
  showChoices(getElement("devices"), result.items, describe, "Select", (device) => {
    login.elements.onvif_address.value = device.onvif_address;
    getElement("profiles").replaceChildren();
    login.elements.username.focus();
  });
}

async function listProfiles(login, button) {
  const [form, status, loginValues] = [getElement("camera"), getElement("profiles-status"), readFormValues(login)];
  getElement("profiles").replaceChildren();
  const body = { ...loginValues, node: form.elements.node.value };
  const result = await callNode("discover/profiles", body, { form: login, button, status, progressText: "Connecting…" });
  if (!result) return;
  status.textContent = result.items.length ? "The highest resolution, listed first, has the longest range." : "The camera has no video profile.";
  const describe = (profile) => [profile.name, profile.width && `${profile.width}×${profile.height}`, profile.fps && `${profile.fps} fps`, profile.encoding];
  showChoices(getElement("profiles"), result.items, describe, "Use", (profile) => {
    for (const [name, value] of Object.entries({ ...loginValues, source: profile.source, onvif_profile: profile.token })) form.elements[name].value = value ?? "";
    markFormEdited(form);
    testConnection(getElement("test-connection"));
  });
}

addEventListener("click", ({ target }) => ({ "test-connection": testConnection, discover: discoverDevices })[target.id]?.(target));
addEventListener("submit", (event) => {
  if (event.target.id !== "onvif-login") return;
  event.preventDefault();
  listProfiles(event.target, event.target.querySelector("button"));
});
addEventListener(
  "request-success",
  ({ target, detail: camera }) => ["camera", "remove"].includes(target.id) && location.assign(camera.id ? `/cameras/${camera.id}` : "/cameras"),
  { capture: true },
);
