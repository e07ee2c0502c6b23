// The keys of an alarm's page, and its links to the neighbouring alarms of the History list that led to it.
import { loadHistoryList, registerAlarmShortcuts } from "./alarm_shortcuts.js";
import { registerShortcuts } from "./shortcuts.js";

const navigation = document.getElementById("alarm-navigation");
const { url, ids } = loadHistoryList();
const index = ids.indexOf(navigation.dataset.alarm);
const getAlarmUrl = (offset) => index >= 0 && ids[index + offset] && `/alarms/${ids[index + offset]}`;
const urlsByKey = { h: index >= 0 ? `${url}#row-${ids[index]}` : "/history", k: getAlarmUrl(-1), j: getAlarmUrl(1) };

for (const [key, href] of Object.entries(urlsByKey).filter(([, href]) => href)) {
  const link = Object.assign(navigation.querySelector(`[aria-keyshortcuts=${key}]`), { href, hidden: false });
  registerShortcuts({ [key]: () => link.click() });
}
registerAlarmShortcuts(() => document.getElementById("alarm-details"));
