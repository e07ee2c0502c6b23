// Submits each form with data-request="METHOD /path" as JSON, or as the file in its data-max-bytes field.
// The entered values are kept after an error, and also after success if the form has data-keep-values.
// A submit button may override data-request and data-confirm. data-version is sent as If-Match.
import { formatFieldErrors } from "./field_errors.js";
import { rebaseFormEdits, unmarkFormEdited } from "./form_edits.js";
import { applyPageHtml, fetchPageHtml } from "./page_content.js";

const REQUEST_TIMEOUT_MS = 15000;
const UPLOAD_TIMEOUT_MS = 300000;
const TOAST_DURATION_MS = 4000;

const getElement = (id) => document.getElementById(id);
const pendingForms = new WeakSet();
let toastTimer;

export function initializeForms() {
  addEventListener("submit", submitForm);
  addEventListener("change", applySelectAll);
  // Ignore the second click of a double click: by then the next alarm's button may be under the pointer.
  addEventListener("click", (event) => event.detail > 1 && event.target.closest("[data-request] button") && event.preventDefault());
  getElement("request-error").querySelector("button").addEventListener("click", () => showError(null));
  getElement("secret-dialog").querySelector("button").addEventListener("click", () => getElement("secret-dialog").close());
  getElement("secret-dialog").addEventListener("close", () => showSecret({}));
}

async function submitForm(event) {
  const form = event.target;
  if (!form.dataset.request) return;
  event.preventDefault();
  const { request, version, confirm: question } = { ...form.dataset, ...event.submitter?.dataset };
  if (pendingForms.has(form) || (question && !confirm(question))) return;
  const [method, path] = request.split(" ");
  const fileInput = form.querySelector("[type=file][data-max-bytes]");
  const file = fileInput?.files[0];
  // The server closes the connection on a larger body, and fetch() would not report the cause.
  if (file?.size > fileInput?.dataset.maxBytes) return showError(`The file exceeds ${fileInput.dataset.maxBytes / 1e6} MB.`);
  const values = readFormValues(form, event.submitter);
  const body = method === "DELETE" ? null : (file ?? JSON.stringify(values));
  pendingForms.add(form);
  try {
    const headers = { "Content-Type": file?.type ?? "application/json", ...(version && { "If-Match": `"${version}"` }) };
    const signal = AbortSignal.timeout(file ? UPLOAD_TIMEOUT_MS : REQUEST_TIMEOUT_MS);
    const response = await fetch(path, { method, headers, body, redirect: "error", signal });
    const result = (response.status === 204 ? null : await response.json()) ?? {};
    dispatchEvent(new CustomEvent("request-complete", { detail: { form, values, response } }));
    if (version && [409, 412].includes(response.status)) return showError((await resolveConflict(form, version)) ?? result.detail);
    if (!response.ok) return showError(result.errors ? formatFieldErrors(form, result.errors) : result.detail);
    showError(formatRejectedAlarms(result));
    if (version) advanceFormVersions(version, response.headers.get("ETag"));
    await handleSuccess(form, result);
  } catch {
    showError("The workstation did not respond. Check whether the action took effect, then try again.");
  } finally {
    pendingForms.delete(form);
  }
}

// If the resource is no longer at `version`, loads its current values into `form`, keeps the user's edits and
// returns a message. The user has then seen both, so the next save succeeds.
async function resolveConflict(form, version) {
  const html = await fetchPageHtml();
  const changes = rebaseFormEdits(form, () => applyPageHtml(html));
  if (form.isConnected && form.dataset.version === version) return null;
  return `Not saved. Another user has changed this${changes.length ? `: ${changes.join(", ")}` : ""}. The page now shows their change with your edits. Check it, then save again.`;
}

// A user's own save does not make the other forms of the same resource stale.
function advanceFormVersions(oldVersion, entityTag) {
  if (!entityTag) return;
  for (const form of document.forms) if (form.dataset.version === oldVersion) form.dataset.version = entityTag.split('"')[1];
}

export function readFormValues(form, submitter) {
  const values = {};
  for (const field of form.elements) {
    if (!field.name || (field.type === "submit" && field !== submitter)) continue;
    if ("idList" in field.dataset) (values[field.name] ??= []).push(...(field.checked ? [Number(field.value)] : []));
    else if ("lines" in field.dataset) values[field.name] = field.value.split("\n").filter((line) => line.trim());
    else if ("wordList" in field.dataset) values[field.name] = field.value.match(/[^\s,;]+/g);
    else if (field.type === "checkbox") values[field.name] = field.checked;
    else if (field.type === "number") values[field.name] = field.valueAsNumber;
    else values[field.name] = "json" in field.dataset ? JSON.parse(field.value) : field.value || null;
  }
  return expandDottedNames(values);
}

// Moves values["points.0.x"] to values.points[0].x.
function expandDottedNames(values) {
  for (const [name, value] of Object.entries(values)) {
    const [, listName, index, key] = name.match(/^(\w+)\.(\d+)\.(\w+)$/) ?? [];
    if (listName && delete values[name]) ((values[listName] ??= [])[index] ??= {})[key] = value;
  }
  return values;
}

async function handleSuccess(form, result) {
  form.dispatchEvent(new CustomEvent("request-success", { detail: result }));
  if (result.secret) showSecret(result);
  const shouldKeepValues = "keepValues" in form.dataset;
  if (!shouldKeepValues && !form.closest("#live")) {
    // A reload would close the WebSocket, and the browser might block audio again.
    const html = await fetchPageHtml();
    unmarkFormEdited(form);
    applyPageHtml(html);
  }
  if (!shouldKeepValues) form.reset();
  getElement("toast").textContent = form.dataset.successMessage ?? "";
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => (getElement("toast").textContent = ""), TOAST_DURATION_MS);
}

// Returns the alarms that a bulk acknowledgement rejected, as text, or null if there are none.
function formatRejectedAlarms({ refused: reasonsById = {} }) {
  return Object.entries(reasonsById).map(([id, reason]) => `Alarm ${id}: ${reason}.`).join(" ") || null;
}

// Shows `message` in the error banner, or hides the banner if it is null.
export function showError(message) {
  getElement("request-error").hidden = message === null;
  getElement("request-error").firstElementChild.textContent = message;
}

// Opens the dialog with `secret`, or clears the dialog if there is none.
function showSecret({ secret = "", advice = "", file: fileName }) {
  const dialog = getElement("secret-dialog");
  dialog.querySelector("p").textContent = advice;
  dialog.querySelector("pre").textContent = secret;
  const link = dialog.querySelector("a");
  URL.revokeObjectURL(link.href);
  Object.assign(link, { hidden: !fileName, download: fileName, href: fileName ? URL.createObjectURL(new Blob([secret])) : "" });
  if (secret) dialog.showModal();
}

function applySelectAll({ target }) {
  if (!target.dataset.selectAll) return;
  for (const checkbox of target.form.querySelectorAll(`[name=${target.dataset.selectAll}]:not([data-select-individually])`)) checkbox.checked = target.checked;
}
