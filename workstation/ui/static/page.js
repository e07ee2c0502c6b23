// The entry point of every authenticated page: applies live updates, plays alarms and reports disconnection.
import { initializeForms, showError } from "./forms.js";
import { observeLazyImages } from "./lazy_images.js";
import { morphElement } from "./morph.js";
import { preserveNoteDrafts } from "./note_drafts.js";
import { applyPageHtml, recordContentUpdate } from "./page_content.js";
import { observePreviews, setSubscriptionSender, showPreview } from "./previews.js";
import { registerShortcuts } from "./shortcuts.js";
import { enableAudioOnGesture, playChime, playSound, startSoundLoop } from "./sound.js";
import { connectWebSocket } from "./websocket.js";

const KEEP_ALIVE_INTERVAL_MS = 3600 * 1000;

const getElement = (id) => document.getElementById(id);
const pageName = document.title.replace(/ · Skypicket$/, "");
const pageUrl = location.pathname + location.search;
let lastUpdate = { sound: null, announced_at: 0, problem_count: 0 };
let isDisconnected = false;
let lastChimeAt = Infinity; // An advisory that has already chimed when the page loads does not chime again.

function applyUpdate(update) {
  preserveNoteDrafts(() => Object.entries(update.fragments).forEach(([id, html]) => morphElement(getElement(id), html)));
  if (update.fragments.live) recordContentUpdate();
  observePreviews();
  observeLazyImages();
  showConnectionState(null);
  const countPrefix = update.unacknowledged_count ? `(${update.unacknowledged_count}) ` : "";
  document.title = `${countPrefix}${countPrefix || location.pathname === "/" ? update.banner_text : pageName} · Skypicket`;
  if (update.announced_at > lastUpdate.announced_at) playSound(update.sound);
  else if (update.problem_count > lastUpdate.problem_count) playSound("fault");
  if (update.advisory_notified_at > lastChimeAt) playChime();
  lastChimeAt = Math.max(update.advisory_notified_at, Number.isFinite(lastChimeAt) ? lastChimeAt : 0);
  lastUpdate = update;
}

function applyPageMessage({ page: html, page_error: error }) {
  if (error) recordContentUpdate(`${error}.`);
  else applyPageHtml(html);
}

// A link with `download` never navigates, but the browser would not explain why the download failed.
function rejectDownloadWhileDisconnected(event) {
  if (!isDisconnected || !event.target.closest("#page a[download]")) return;
  event.preventDefault();
  showError("Nothing can be exported until this page is connected again.");
}

// `disconnectReason` is "disconnected", "signed out", or null while connected.
function showConnectionState(disconnectReason) {
  if (disconnectReason && !isDisconnected) playSound("fault");
  isDisconnected = disconnectReason !== null;
  document.body.classList.toggle("disconnected", isDisconnected);
  getElement("disconnected").hidden = disconnectReason !== "disconnected";
  getElement("signed-out").hidden = disconnectReason !== "signed out";
  if (isDisconnected) document.title = `${disconnectReason.toUpperCase()} · Skypicket`;
}

// The A key focuses the first unacknowledged alarm, or else the status banner. Enter then activates it.
function focusFirstAlarm() {
  const acknowledgeButton = document.querySelector(".card.unacknowledged .inline-form button:not(.secondary)");
  (acknowledgeButton ?? document.querySelector(".card.unacknowledged h3 a") ?? getElement("status-banner"))?.focus();
}

// A failure means that the page is disconnected or signed out, which a banner already reports.
const sendKeepAlive = () => fetch("/sign-in/keep-alive", { method: "POST" }).catch(() => {});

registerShortcuts({ a: focusFirstAlarm });
addEventListener("page-updated", observeLazyImages);
addEventListener("click", rejectDownloadWhileDisconnected);
getElement("signed-out").querySelector("a").search = new URLSearchParams({ next: pageUrl });
initializeForms();
enableAudioOnGesture((isBlocked) => (getElement("sound-blocked").hidden = !isBlocked));
startSoundLoop(() => lastUpdate.sound ?? (isDisconnected ? "fault" : null));
connectWebSocket(getElement("live")?.dataset.query ?? new URLSearchParams({ page: pageUrl }), {
  onOpen: setSubscriptionSender,
  onUpdate: applyUpdate,
  onPage: applyPageMessage,
  onPreview: showPreview,
  onDisconnect: showConnectionState,
});
observePreviews();
observeLazyImages();
sendKeepAlive();
setInterval(sendKeepAlive, KEEP_ALIVE_INTERVAL_MS);
