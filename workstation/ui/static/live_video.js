// A camera page's live video. It plays only while it is visible, and previews replace it whenever it fails.
import { STALE_VIDEO_MS, setVideoActive, showVideoFrame } from "./previews.js";
import { CODEC_STRINGS, VideoPlayer } from "./video_player.js";

const CHECK_INTERVAL_MS = 250;
const RECONNECT_AGE_MS = 5000;
const MIN_RETRY_DELAY_MS = 500;
const MAX_RETRY_DELAY_MS = 8000;
const STABLE_PLAYBACK_MS = 20000; // A connection that lasted this long resets the retry delay.

const canvas = document.querySelector("#live-video canvas");
const statusLine = document.getElementById("video-status");
let codecs = await listSupportedCodecs();
let player = null;
let isIntersecting = false;
let [connectedAt, lastSentAt, retryAt, retryDelayMs] = [0, -Infinity, 0, MIN_RETRY_DELAY_MS];
let rateSample = { startedAt: 0, frameCount: 0, text: "" };
let failureReason = null;

async function listSupportedCodecs() {
  const isSupported = async (codec) => (await window.VideoDecoder?.isConfigSupported({ codec }).catch(() => null))?.supported;
  const names = await Promise.all(Object.entries(CODEC_STRINGS).map(async ([name, codec]) => (await isSupported(codec)) && name));
  return names.filter(Boolean);
}

function updatePlayback() {
  const now = performance.now();
  if (!isIntersecting || document.hidden) {
    stopPlayer();
    retryAt = 0;
  } else if (!player && now >= retryAt) {
    startPlayer();
  } else if (player && now - Math.max(connectedAt, lastSentAt) > RECONNECT_AGE_MS) {
    handleFailure("No current video arrives from the camera");
  } else if (player && now - Math.max(connectedAt, lastSentAt) > STALE_VIDEO_MS) {
    showFallback(failureReason ?? "The video is late or interrupted");
  }
}

function startPlayer() {
  const query = new URLSearchParams(codecs.map((codec) => ["codec", codec]));
  const url = `${location.origin.replace("http", "ws")}/cameras/${canvas.dataset.camera}/video?${query}`;
  connectedAt = performance.now();
  player = new VideoPlayer(url, { onFrame: showFrame, onClose: handleFailure, onDecodeError: handleDecodeError });
}

function stopPlayer() {
  player?.close();
  player = null;
  setVideoActive(canvas, false);
}

function handleFailure(reason) {
  if (performance.now() - connectedAt > STABLE_PLAYBACK_MS) retryDelayMs = MIN_RETRY_DELAY_MS;
  [retryAt, retryDelayMs] = [performance.now() + retryDelayMs, Math.min(2 * retryDelayMs, MAX_RETRY_DELAY_MS)];
  stopPlayer();
  showFallback(reason);
}

// Declines one more codec, so that the node encodes the video instead of sending the camera's packets.
function handleDecodeError() {
  codecs = codecs.slice(0, -1);
  handleFailure("This browser could not decode the video");
}

function showFallback(reason) {
  [failureReason, rateSample] = [reason, { startedAt: 0, frameCount: 0, text: "" }];
  setVideoActive(canvas, false);
  showStatus(`No live video. ${reason}. Showing still images when available.`);
}

function showFrame(image, metadata, times) {
  const now = performance.now();
  if (now - times.sentAt > STALE_VIDEO_MS) return;
  [lastSentAt, failureReason] = [times.sentAt, null];
  setVideoActive(canvas, true);
  showVideoFrame(canvas, image, metadata, times);
  canvas.parentElement.style.setProperty("--source-width", `${metadata.width}px`);
  const elapsedSeconds = (now - rateSample.startedAt) / 1000;
  rateSample.frameCount++;
  if (elapsedSeconds >= 2) {
    const text = rateSample.startedAt && elapsedSeconds < 4 ? ` · ${Math.round(rateSample.frameCount / elapsedSeconds)} fps` : "";
    rateSample = { startedAt: now, frameCount: 0, text };
  }
  showStatus(`Video · ${metadata.width}×${metadata.height}${rateSample.text} · ${metadata.is_encoded ? "encoded by the node" : "camera's stream"}`);
}

function showStatus(text) {
  if (statusLine.textContent !== text) statusLine.textContent = text;
}

if (codecs.includes("h264")) {
  new IntersectionObserver((entries) => {
    isIntersecting = entries.at(-1).isIntersecting;
    updatePlayback();
  }).observe(canvas);
  document.addEventListener("visibilitychange", updatePlayback);
  setInterval(updatePlayback, CHECK_INTERVAL_MS);
} else {
  showFallback(isSecureContext ? "This browser cannot decode H.264 with WebCodecs" : "Browsers decode it only over HTTPS");
}
