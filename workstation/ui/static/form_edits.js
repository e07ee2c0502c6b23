// Tracks which forms have unsaved edits. Live updates leave such a form, and so its data-version, unchanged.
// Exempt are forms that show a status: those in a live fragment, and those with data-always-live.
import { getFieldLabel } from "./field_errors.js";

const editedForms = new WeakSet();

export const isFormFrozen = (node) => editedForms.has(node) && !node.closest("#live, [data-always-live]");
export const markFormEdited = (form) => editedForms.add(form);
export const unmarkFormEdited = (form) => editedForms.delete(form);

const getFields = (form) => [...form.querySelectorAll("select, textarea, input:not([type=hidden], [type=file])")].filter((field) => field.name || field.dataset.field);
const getFieldKey = (field) => `${field.name || field.dataset.field} ${field.type === "checkbox" ? field.value : ""}`;
const getValueProperty = (field) => (field.type === "checkbox" ? "checked" : "value");

function getSavedValue(field) {
  if (field.options) return (field.querySelector("[selected]") ?? field.options[0])?.value;
  return field.type === "checkbox" ? field.defaultChecked : field.defaultValue;
}

// Calls `updatePage` with `form` unfrozen, then enters the user's edits again.
// Returns the fields whose saved value has changed, each as "label: new value".
export function rebaseFormEdits(form, updatePage) {
  const oldFields = new Map(getFields(form).map((field) => [getFieldKey(field), { saved: getSavedValue(field), entered: field[getValueProperty(field)] }]));
  unmarkFormEdited(form);
  updatePage();
  markFormEdited(form);
  return getFields(form).flatMap((field) => {
    const [old, saved] = [oldFields.get(getFieldKey(field)), getSavedValue(field)];
    field[getValueProperty(field)] = old && old.entered !== old.saved ? old.entered : saved;
    const text = field.type === "checkbox" ? (saved ? "on" : "off") : saved || "blank";
    const label = field.type === "checkbox" ? field.labels[0].textContent.trim() : getFieldLabel(field);
    return old && old.saved !== saved ? [`“${label}” is now ${text}`] : [];
  });
}

addEventListener("input", ({ target }) => target.form && markFormEdited(target.form));
