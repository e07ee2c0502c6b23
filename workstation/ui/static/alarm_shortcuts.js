// The keys that acknowledge and close an alarm, and the list of alarms that History passes to an alarm's page.
import { registerShortcuts } from "./shortcuts.js";

const STORAGE_KEY = "history-list";

// `list` is { url, ids } of a History page. It lasts as long as the browser tab.
export const saveHistoryList = (list) => sessionStorage.setItem(STORAGE_KEY, JSON.stringify(list));
export const loadHistoryList = () => JSON.parse(sessionStorage.getItem(STORAGE_KEY)) ?? { url: "/history", ids: [] };

// `findTarget` returns the element with the current alarm's data attributes, if any. `onSubmit` follows each request.
// The page lists these keys only for a user who may acknowledge.
export function registerAlarmShortcuts(findTarget, onSubmit = () => {}) {
  const createHandler = (outcome) => (event) => {
    const target = findTarget();
    if (target && !event.repeat && submitAction(target.dataset, outcome)) onSubmit();
  };
  if (!document.getElementById("acknowledge-key")) return;
  const outcomeKeys = [...document.querySelectorAll("kbd[data-outcome]")];
  registerShortcuts({
    y: createHandler(null),
    ...Object.fromEntries(outcomeKeys.map((key) => [key.textContent, createHandler(key.dataset.outcome)])),
  });
}

// Closes the alarm as `outcome`, or acknowledges it if that is null. Returns false if nothing was sent.
// A mistyped key must not silence an alarm, dismiss a drone in view or replace an outcome, so each needs a confirmation.
function submitAction({ alarm: id, revision, outcome: currentOutcome, unacknowledged, ongoing }, outcome) {
  const isSounding = unacknowledged !== undefined;
  if (outcome ? outcome === currentOutcome : !isSounding) return true;
  const question = outcome ? `Close alarm ${id} as ${outcome}${currentOutcome && ` instead of ${currentOutcome}`}?` : `Acknowledge alarm ${id}?`;
  const isDismissal = ongoing !== undefined && outcome !== "drone";
  if ((isSounding || isDismissal || currentOutcome) && !confirm(question)) return false;

  // Each action has its own form, because forms.js ignores a form whose previous request is pending.
  const form = document.createElement("form");
  form.dataset.request = `POST /api/v1/alarms/${id}/${outcome ? "close" : "acknowledge"}`;
  form.dataset.successMessage = `Alarm ${id} ${outcome ? `closed as ${outcome}` : "acknowledged"}`;
  const note = document.querySelector(`[data-note-for="${id}"]`)?.value ?? "";
  for (const [name, value] of Object.entries({ revision, note, ...(outcome && { outcome, replaces: currentOutcome }) })) {
    form.append(Object.assign(document.createElement("input"), { type: "hidden", name, value }));
  }
  form.elements.revision.dataset.json = "";
  form.elements.note.dataset.noteFor = id;
  if (document.getElementById("live")) form.dataset.keepValues = ""; // The WebSocket updates such a page.
  document.body.append(form);
  form.requestSubmit();
  form.remove();
  return true;
}
