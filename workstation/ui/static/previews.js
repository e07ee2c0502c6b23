// Live camera previews. Subscribes only to the visible ones, and shows the age of each frame.
import { drawPreview } from "./overlay.js";

const STALE_AGE_SECONDS = 3;
export const STALE_VIDEO_MS = 1500; // Since the node sent the frame. Its own lag delays previews equally.
const AGE_UPDATE_INTERVAL_MS = 250;
const TRAIL_DURATION_MS = 6000;
const MAX_SUBSCRIBED_CAMERAS = 256;

const previewsByCanvas = new Map();
let sendMessage = () => {};
let lastSubscription = null;

const observer = new IntersectionObserver((entries) => {
  for (const { target, isIntersecting } of entries) {
    if (previewsByCanvas.has(target)) previewsByCanvas.get(target).isVisible = isIntersecting;
  }
  updateSubscription();
});

// Starts observing new preview canvases, and stops observing removed ones.
export function observePreviews() {
  for (const canvas of document.querySelectorAll("canvas[data-camera]")) {
    if (previewsByCanvas.has(canvas)) continue;
    previewsByCanvas.set(canvas, { cameraId: Number(canvas.dataset.camera), trails: new Map() });
    observer.observe(canvas);
  }
  for (const canvas of previewsByCanvas.keys()) {
    if (!canvas.isConnected && previewsByCanvas.delete(canvas)) observer.unobserve(canvas);
  }
}

// Sets the send function of a new connection, and sends the subscription through it.
export function setSubscriptionSender(sender) {
  [sendMessage, lastSubscription] = [sender, null];
  updateSubscription();
}

function updateSubscription() {
  const visibleEntries = [...previewsByCanvas].filter(([, preview]) => preview.isVisible && !preview.hasVideo && !document.hidden);
  const subscription = JSON.stringify({
    cameras: visibleEntries.map(([, preview]) => preview.cameraId).slice(0, MAX_SUBSCRIBED_CAMERAS),
    large: visibleEntries.some(([canvas]) => "large" in canvas.dataset),
  });
  if (subscription !== lastSubscription) sendMessage((lastSubscription = subscription));
}

// `buffer` holds one line of JSON metadata, followed by a JPEG.
export async function showPreview(buffer) {
  const bytes = new Uint8Array(buffer);
  const newlineIndex = bytes.indexOf(10);
  const metadata = JSON.parse(new TextDecoder().decode(bytes.subarray(0, newlineIndex)));
  const [canvas, preview] = [...previewsByCanvas].find(([, { cameraId }]) => cameraId === metadata.camera) ?? [];
  if (!preview || preview.isDecoding) return; // A slow client drops frames instead of queueing them.
  const capturedAt = performance.now() - metadata.age * 1000;
  preview.isDecoding = true;
  try {
    const image = await createImageBitmap(new Blob([bytes.subarray(newlineIndex + 1)]));
    if (!preview.hasVideo && previewsByCanvas.has(canvas)) showImage(canvas, image, metadata, { capturedAt, isVideo: false });
    image.close();
  } finally {
    preview.isDecoding = false;
  }
}

// While `hasVideo`, the canvas shows live video and needs no previews.
export function setVideoActive(canvas, hasVideo) {
  const preview = previewsByCanvas.get(canvas);
  if (!preview || preview.hasVideo === hasVideo) return;
  preview.hasVideo = hasVideo;
  updateSubscription();
}

export function showVideoFrame(canvas, image, metadata, times) {
  if (previewsByCanvas.has(canvas)) showImage(canvas, image, metadata, { ...times, isVideo: true });
}

function showImage(canvas, image, metadata, frameState) {
  const preview = Object.assign(previewsByCanvas.get(canvas), frameState);
  extendTrails(preview, metadata.objects, preview.capturedAt);
  drawPreview(canvas, image, metadata, preview.trails);
  if (!preview.isVideo || !preview.isLabelledLive) showFrameAge(preview, canvas);
}

function extendTrails(preview, objects, time) {
  const buildTrailEntry = ({ track, box: [left, top, width, height] }) => {
    const recentPoints = (preview.trails.get(track) ?? []).filter((point) => time - point.time < TRAIL_DURATION_MS);
    return [track, [...recentPoints, { x: left + width / 2, y: top + height / 2, time }]];
  };
  preview.trails = new Map(objects.map(buildTrailEntry));
}

function showFrameAge(preview, canvas) {
  if (preview.capturedAt === undefined) return;
  const ageSeconds = Math.max(0, performance.now() - preview.capturedAt) / 1000;
  const isStale = ageSeconds >= STALE_AGE_SECONDS || (preview.isVideo && performance.now() - preview.sentAt > STALE_VIDEO_MS);
  const isFrozen = document.querySelector(`[data-frozen-camera="${preview.cameraId}"]`) !== null;
  const roundedAge = preview.isVideo && !isStale ? ageSeconds.toFixed(1) : Math.floor(ageSeconds);
  const ageText = ageSeconds < 120 ? `${roundedAge} s` : `${Math.floor(ageSeconds / 60)} min`;
  const text = isStale ? `Not live: ${ageText} old` : isFrozen ? "Not live: the camera is frozen" : `Live · ${ageText}`;
  if (canvas.nextElementSibling.textContent !== text) canvas.nextElementSibling.textContent = text;
  preview.isLabelledLive = !canvas.classList.toggle("stale", isStale || isFrozen);
}

const showFrameAges = () => previewsByCanvas.forEach(showFrameAge);

document.addEventListener("visibilitychange", updateSubscription);
document.addEventListener("visibilitychange", showFrameAges); // A hidden tab's timers are throttled.
setInterval(showFrameAges, AGE_UPDATE_INTERVAL_MS);
