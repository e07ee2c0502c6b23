// Keyboard operation of the History page. The current row is the one that has the focus.
import { registerAlarmShortcuts, saveHistoryList } from "./alarm_shortcuts.js";
import { registerShortcuts } from "./shortcuts.js";

const getRows = () => [...document.querySelectorAll("#history tbody tr")];
const findCurrentRow = () => document.activeElement.closest("#history tbody tr");

function focusRow(row) {
  row?.querySelector("th a").focus({ preventScroll: true });
  row?.scrollIntoView({ block: "nearest" });
}

// Moves the focus by `offset` rows. Without a current row, it goes to the first one.
function moveFocus(offset) {
  const rows = getRows();
  const index = rows.indexOf(findCurrentRow());
  focusRow(rows[index < 0 ? 0 : index + offset]);
}

function moveFocusOrOpenOlderPage() {
  const olderLink = document.querySelector("a[rel=next]");
  if (olderLink && findCurrentRow() === getRows().at(-1)) location.assign(`${olderLink.href}#history`);
  else moveFocus(1);
}

function saveList() {
  saveHistoryList({ url: location.pathname + location.search, ids: getRows().map((row) => row.dataset.alarm) });
}

registerShortcuts({
  j: moveFocusOrOpenOlderPage,
  k: () => moveFocus(-1),
  x: () => findCurrentRow()?.querySelector("[type=checkbox]")?.click(),
});
registerAlarmShortcuts(findCurrentRow, () => moveFocus(1));
addEventListener("page-updated", saveList);
addEventListener("load", () => location.hash && focusRow(getRows().find((row) => `#${row.id}` === location.hash) ?? getRows()[0]));
saveList();
