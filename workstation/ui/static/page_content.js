// Applies new HTML to the page's content, and shows the content's age when updates stop.
import { morphElement } from "./morph.js";

const STALE_AGE_SECONDS = 10;

let updatedAt = Date.now(); // Unlike performance.now(), this advances while the computer sleeps.
let updateError = null;

export async function fetchPageHtml() {
  return (await fetch(location.href)).text();
}

// `html` is a whole document. Scripts that decorate the content listen for page-updated.
export function applyPageHtml(html) {
  const page = new DOMParser().parseFromString(html, "text/html");
  morphElement(document.getElementById("page"), page.getElementById("page").innerHTML);
  dispatchEvent(new Event("page-updated"));
  recordContentUpdate();
}

// Records that the content is current, or the `error` that prevented its update.
export function recordContentUpdate(error = null) {
  if (!error) updatedAt = Date.now();
  updateError = error;
  showContentAge();
}

function showContentAge() {
  const ageSeconds = Math.floor((Date.now() - updatedAt) / 1000);
  const banner = document.getElementById("content-age");
  banner.hidden = !updateError && ageSeconds < STALE_AGE_SECONDS;
  document.body.classList.toggle("stale-content", !banner.hidden);
  const ageText = ageSeconds < 120 ? `${ageSeconds} s` : `${Math.floor(ageSeconds / 60)} min`;
  if (!banner.hidden) banner.textContent = `Not live: the content below is ${ageText} old. ${updateError ?? ""}`;
}

setInterval(showContentAge, 1000);
