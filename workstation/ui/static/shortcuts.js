// Single-key shortcuts. They are inactive while the user types, and never take a key from the focused control.
const TEXT_FIELD_SELECTOR = "textarea, input:not([type=checkbox], [type=radio], [type=range]), select, dialog *";

// `handlers` maps KeyboardEvent.key, in lower case, to a function of the event.
export function registerShortcuts(handlers) {
  addEventListener("keydown", (event) => {
    const key = event.key?.toLowerCase();
    if (!Object.hasOwn(handlers, key) || event.ctrlKey || event.metaKey || event.altKey) return;
    if (event.target.matches(TEXT_FIELD_SELECTOR)) return;
    if (key === " " && event.target.matches("button, summary, [type=checkbox]")) return;
    event.preventDefault();
    handlers[key](event);
  });
}
