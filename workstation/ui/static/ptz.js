// The pan-tilt-zoom panel of a camera's page: it polls the status, and sends commands in order.
import { showError } from "./forms.js";

const POLL_INTERVAL_MS = 2000;
const REQUEST_TIMEOUT_MS = 15000;
const MODE_LABELS = { idle: "Idle", manual: "Under manual control", slewing: "Turning to an object", following: "Following an object" };

const getElement = (id) => document.getElementById(id);
let commandQueue = Promise.resolve();

async function requestStatus(command) {
  const options = command && { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(command) };
  const response = await fetch(getElement("ptz").dataset.url, { ...options, signal: AbortSignal.timeout(REQUEST_TIMEOUT_MS) }).catch(() => {
    throw new Error("The workstation did not respond.");
  });
  const result = await response.json();
  if (!response.ok) throw new Error(result.detail);
  showStatus(result);
}

function showStatus({ mode, error, position, latency_seconds: latency, presets }) {
  const positionText = Object.entries(position ?? {}).map(([axis, value]) => `${axis} ${value.toFixed(3)}`).join(", ");
  const latencyText = latency === null ? "" : ` Video latency: ${Math.round(latency * 1000)} ms.`;
  getElement("ptz-status").textContent = error ?? `${MODE_LABELS[mode]}: ${positionText}.${latencyText}`;
  const select = getElement("ptz-presets");
  if (!select || select.dataset.presets === JSON.stringify(presets)) return;
  select.dataset.presets = JSON.stringify(presets);
  select.replaceChildren(...presets.map(({ token, name }) => new Option(name, token, false, token === select.value)));
}

async function pollStatus() {
  if (getElement("ptz") && !document.hidden) {
    await requestStatus().catch((error) => (getElement("ptz-status").textContent = error.message));
  }
  setTimeout(pollStatus, POLL_INTERVAL_MS);
}

addEventListener("click", ({ target }) => {
  const action = target.dataset.ptzAction;
  if (!action) return;
  const field = action.endsWith("_preset") && getElement(action === "save_preset" ? "ptz-preset-name" : "ptz-presets");
  if (field && !field.value.trim()) return showError(action === "save_preset" ? "Enter a name for the preset." : "The camera has no presets.");
  const command = { action, preset: field ? field.value.trim() : null };
  commandQueue = commandQueue.then(() => requestStatus(command)).then(() => showError(null), (error) => showError(error.message));
});

pollStatus();
