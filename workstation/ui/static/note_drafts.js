// Keeps each alarm's unsent note until it is stored or discarded, also across pages and a new sign-in.
// Every input with data-note-for="ALARM_ID" shows the draft. If there is none, the draft gets a form in a banner.
const banner = document.getElementById("note-drafts");
const storageKey = `note-drafts ${banner.dataset.user}`;
const drafts = JSON.parse(sessionStorage.getItem(storageKey)) ?? {};

const getInputs = (alarmId, parent = document) => [...parent.querySelectorAll(`[data-note-for="${alarmId}"]`)];
const findVisibleInput = (alarmId, parent) => getInputs(alarmId, parent).find((input) => input.type !== "hidden");

function setDraft(alarmId, text) {
  if (text) drafts[alarmId] = text;
  else delete drafts[alarmId];
  sessionStorage.setItem(storageKey, JSON.stringify(drafts));
  fillInputs(alarmId);
}

function fillInputs(alarmId) {
  const text = drafts[alarmId] ?? "";
  for (const input of getInputs(alarmId)) if (input.value !== text) input.value = text;
}

function discardDraft(alarmId) {
  setDraft(alarmId, "");
  findVisibleInput(alarmId, banner)?.form.remove();
}

function addBannerForm(alarmId) {
  const form = banner.querySelector("template").content.firstElementChild.cloneNode(true);
  form.dataset.request = `POST /api/v1/alarms/${alarmId}/notes`;
  form.elements.note.dataset.noteFor = alarmId;
  Object.assign(form.querySelector("a"), { href: `/alarms/${alarmId}`, textContent: `alarm ${alarmId}` });
  form.querySelector("[type=button]").addEventListener("click", () => discardDraft(alarmId));
  banner.append(form);
}

// Calls `updatePage`, then restores the drafts, and the focus if the update removed the focused input.
export function preserveNoteDrafts(updatePage = () => {}) {
  const focusedElement = document.activeElement;
  const { selectionStart, selectionEnd } = focusedElement;
  updatePage();
  for (const alarmId of Object.keys(drafts)) {
    const bannerInput = findVisibleInput(alarmId, banner);
    if (!findVisibleInput(alarmId, document.getElementById("page"))) bannerInput ?? addBannerForm(alarmId);
    else if (!bannerInput?.form.contains(document.activeElement)) bannerInput?.form.remove();
    fillInputs(alarmId);
  }
  const input = !focusedElement.isConnected && findVisibleInput(focusedElement.dataset.noteFor);
  if (!input) return;
  input.focus();
  input.setSelectionRange(selectionStart, selectionEnd);
}

// If the request fails, the draft stays on the screen.
async function sendDraft(alarmId) {
  const note = drafts[alarmId];
  const request = { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify({ note }) };
  const response = await fetch(`/api/v1/alarms/${alarmId}/notes`, request).catch(() => null);
  if (response?.ok && drafts[alarmId] === note) discardDraft(alarmId);
}

// A note box is a textarea so that it grows with its text. Enter still sends the note.
function submitNoteOnEnter(event) {
  if (event.key !== "Enter" || event.isComposing || !event.target.dataset.noteFor) return;
  event.preventDefault();
  if (!event.repeat) event.target.form.requestSubmit();
}

addEventListener("keydown", submitNoteOnEnter);
addEventListener("input", ({ target }) => target.dataset.noteFor && setDraft(target.dataset.noteFor, target.value));
addEventListener("request-complete", ({ detail: { form, values, response } }) => {
  const alarmId = form.elements.note?.dataset.noteFor;
  const isNoteStored = response.ok || response.status === 409; // An action that conflicts still stores its note.
  if (alarmId && isNoteStored && drafts[alarmId] === values.note) discardDraft(alarmId);
  if (response.ok && form.dataset.request.endsWith("/alarms/acknowledge")) values.ids.filter((id) => drafts[id]?.trim()).forEach(sendDraft);
});
preserveNoteDrafts();
