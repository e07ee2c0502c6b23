// The player of an alarm's or a requested recording's videos. macros/player.html has its markup and configuration.
import { CameraView, FRAME_MARGIN_SECONDS, parseTime } from "./player_camera.js";
import { PlaybackClock } from "./player_clock.js";
import { drawOverlay } from "./player_drawing.js";
import { PlaybackMap } from "./player_map.js";
import { InsetTarget } from "./player_target.js";
import { parseMark, Timeline } from "./player_timeline.js";
import { fetchJson } from "./player_tracks.js";
import { registerShortcuts } from "./shortcuts.js";

const POLL_INTERVAL_MS = 3000;
const MAX_SHOWN_CAMERAS = 4; // Each needs up to two decoders.
const MIN_ASPECT_RATIO = 1.5; // A taller frame would push the controls off the screen.

const template = document.getElementById("player-template");
const config = template.dataset;
const root = document.importNode(template.content.firstElementChild, true);
const getControl = (name) => root.querySelector(`[name=${name}]`);
// The workstation's time zone may have no name, so the playlist has its offset.
const createFormatter = (options) => {
  const format = new Intl.DateTimeFormat("en-GB", { timeZone: "UTC", hour: "2-digit", minute: "2-digit", second: "2-digit", ...options });
  return (time) => format.format(Math.round((time + playlist.utc_offset_seconds) * 1000));
};
const formatTime = createFormatter({});
const formatEstimatedTime = createFormatter({ day: "numeric", month: "short", year: "numeric" });
const formatFrameTime = createFormatter({ day: "numeric", month: "short", year: "numeric", fractionalSecondDigits: 2 });

const views = new Map(); // By camera id.
const clock = new PlaybackClock(showClock);
const target = new InsetTarget(root);
const timeline = new Timeline(root, { formatTime, onSeek: seekTo, onMark: goToMark });
const map = config.mapUrl && new PlaybackMap(root.querySelector(".player-map"), config.mapUrl);
let playlist = { videos: [] };
let areMarksStale = Boolean(config.marksUrl);

function setText(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

function createView(cameraId) {
  const figure = root.querySelector("template").content.firstElementChild.cloneNode(true);
  const view = new CameraView(cameraId, figure, drawView);
  figure.querySelector("canvas").addEventListener("click", (event) => {
    if (view !== clock.views[0]) return showMainCamera(view);
    if (view.segment) target.chooseByClick(view, event);
    drawView(view);
  });
  root.querySelector(".player-cameras").append(figure);
  new ResizeObserver(() => drawView(view)).observe(figure);
  return view;
}

function drawView(view) {
  if (!clock.views.includes(view)) return;
  const { figure, segment } = view;
  const { width, height } = segment ?? view.segments[0];
  figure.firstElementChild.style.aspectRatio = Math.max(MIN_ASPECT_RATIO, width / height);
  drawOverlay(view, view === clock.views[0] ? target.draw(view) : null, getControl("boxes").checked);
  const timeText = segment?.is_time_estimated ? `about ${formatEstimatedTime(view.frameTime)}` : segment && formatFrameTime(view.frameTime);
  setText(figure.querySelector("strong"), view.name);
  setText(figure.querySelector("time"), segment ? `${timeText} ${playlist.time_zone}` : "No video at this time");
  Object.assign(figure.querySelector("a"), { hidden: !segment, href: segment?.url ?? "" });
  showFailures();
}

// A file that fails is skipped, so the user must be told that part of the recording is missing.
function showFailures() {
  const failures = [...views.values()].flatMap((view) => view.segments).filter((segment) => segment.error);
  const message = root.querySelector(".player-error");
  message.hidden = failures.length === 0;
  if (message.hidden) return;
  const [{ camera, start, url }] = failures;
  setText(message.firstElementChild, `The video of ${camera} from ${formatTime(start)}${failures.length > 1 ? `, and ${failures.length - 1} more,` : ""} cannot be played.`);
  message.lastElementChild.href = url;
}

function showClock() {
  setText(getControl("play"), clock.isPlaying ? "Pause" : "Play");
  timeline.showTime(clock.time);
  if (map) map.showTime(clock.time);
}

// Shows `mainView` large, with the first few other cameras.
function showMainCamera(mainView) {
  if (mainView !== clock.views[0] && clock.views.length) target.chooseTrack(null);
  clock.views = [mainView, ...[...views.values()].filter((view) => view !== mainView)].slice(0, MAX_SHOWN_CAMERAS);
  for (const view of views.values()) {
    view.figure.classList.toggle("main", view === mainView);
    view.figure.hidden = !clock.views.includes(view);
    if (view.figure.hidden) view.releaseVideos();
    else if (!view.segment) clock.seekView(view);
  }
  getControl("camera").value = mainView.id;
  clock.views.forEach(drawView);
}

function seekTo(time) {
  clock.seekTo(Math.max(timeline.start, Math.min(time, timeline.end - FRAME_MARGIN_SECONDS)));
}

function goToMark(mark) {
  if (views.size === 0) return;
  clock.pause();
  clock.seekTo(mark.time + FRAME_MARGIN_SECONDS);
  showMainCamera(views.get(mark.camera_id) ?? clock.views[0]);
  target.chooseTrack(views.has(mark.camera_id) ? mark.trackId : null);
  clock.views.forEach(drawView);
}

function togglePlayback() {
  if (clock.isPlaying) return clock.pause();
  for (const view of views.values()) for (const segment of view.segments) delete segment.error; // Tries them again.
  clock.play(clock.isAtEnd ? timeline.start : undefined);
}

function applyPlaylist(newPlaylist) {
  const isNewSighting = views.size === 0 || newPlaylist.track_id !== playlist.track_id;
  playlist = newPlaylist;
  const videosByCamera = Map.groupBy(playlist.videos, (video) => video.camera_id);
  for (const view of views.values().filter(({ id }) => !videosByCamera.has(id))) {
    view.releaseVideos(); // Retention has deleted them.
    view.figure.remove();
    views.delete(view.id);
  }
  for (const [cameraId, videos] of videosByCamera) {
    if (!views.has(cameraId)) views.set(cameraId, createView(cameraId));
    views.get(cameraId).setVideos(videos);
  }
  root.classList.toggle("empty", views.size === 0);
  root.classList.toggle("multiple-cameras", views.size > 1);
  setText(root.querySelector(".empty-state"), playlist.is_complete ? "No video is stored." : "No video has arrived yet.");
  getControl("camera").replaceChildren(...views.values().map(({ name, id }) => new Option(name, id)));
  renderTimeline();
  if (views.size === 0) {
    clock.views = [];
    return;
  }

  if (isNewSighting) Object.assign(clock, { time: parseTime(playlist.start_time), isPlaying: true });
  showMainCamera(views.get(isNewSighting ? playlist.camera_id : clock.views[0].id) ?? views.values().next().value);
  if (isNewSighting) {
    target.chooseTrack(null);
    target.trackId = playlist.track_id;
    clock.play(clock.time);
  } else if (clock.isAtEnd) clock.play();
}

function renderTimeline() {
  for (const view of views.values()) {
    view.trackStore.setFallTracks(timeline.marks.filter((mark) => mark.fallTrack && mark.camera_id === view.id).map((mark) => mark.fallTrack));
  }
  timeline.render([...views.values()]);
  showClock();
}

async function loadAnnotations() {
  if (areMarksStale) {
    timeline.marks = (await fetchJson(config.marksUrl)).items.map(parseMark);
    areMarksStale = false;
    renderTimeline();
  }
  if (map && views.size) await map.loadIfStale();
  showClock();
}

async function refreshPlaylist() {
  const newPlaylist = await fetchJson(config.playlistUrl);
  if (JSON.stringify(newPlaylist) !== JSON.stringify(playlist)) {
    areMarksStale = Boolean(config.marksUrl);
    if (map) map.isStale = true;
    applyPlaylist(newPlaylist);
  }
  await loadAnnotations();
}

// A failed request is repeated by the next poll. The page's banner reports a lost connection.
async function pollPlaylist(load = refreshPlaylist) {
  if (!root.isConnected) document.getElementById("player")?.append(root); // A failed live update removes it.
  if (!document.hidden) await load().catch(console.warn);
  setTimeout(pollPlaylist, POLL_INTERVAL_MS);
}

// Selects the option `offset` positions away, as the user would.
function stepSelect(name, offset, shouldWrap) {
  const select = getControl(name);
  const index = select.selectedIndex + offset;
  select.selectedIndex = shouldWrap ? index % select.length : Math.max(0, Math.min(index, select.length - 1));
  select.dispatchEvent(new Event("change", { bubbles: true }));
}

const buttonActions = {
  play: togglePlayback,
  "previous-frame": () => clock.stepFrame(-1),
  "next-frame": () => clock.stepFrame(1),
};
const changeActions = {
  speed: (select) => (clock.rate = Number(select.value)),
  camera: (select) => showMainCamera(views.get(Number(select.value))),
  track: (select) => target.chooseTrack(select.selectedOptions[0].trackId),
};
const keyActions = {
  " ": togglePlayback,
  ",": buttonActions["previous-frame"],
  ".": buttonActions["next-frame"],
  arrowleft: (event) => seekTo(clock.time - (event.shiftKey ? 10 : 1)),
  arrowright: (event) => seekTo(clock.time + (event.shiftKey ? 10 : 1)),
  "-": () => stepSelect("speed", -1),
  "+": () => stepSelect("speed", 1),
  "=": () => stepSelect("speed", 1),
  p: () => timeline.goToAdjacentMark(clock.time, -1),
  n: () => timeline.goToAdjacentMark(clock.time, 1),
  t: () => target.chooseNextTrack(clock.views[0]),
  c: () => stepSelect("camera", 1, true),
  z: () => stepSelect("inset-width", 1, true),
  b: () => getControl("boxes").click(),
};

const redrawAfter = (action) => (event) => {
  if (views.size) action(event);
  clock.views.forEach(drawView);
};
root.addEventListener("click", redrawAfter(({ target: { name } }) => buttonActions[name]?.()));
root.addEventListener("change", redrawAfter(({ target: control }) => changeActions[control.name]?.(control)));
registerShortcuts(Object.fromEntries(Object.entries(keyActions).map(([key, action]) => [key, redrawAfter(action)])));

document.getElementById("player").append(root);
applyPlaylist(JSON.parse(config.playlist));
// The marks and the map wait for the first frame, so that computing them does not delay it.
await Promise.race([new Promise((resolve) => root.addEventListener("playing", resolve, { capture: true })), new Promise((resolve) => setTimeout(resolve, views.size && 1000))]);
pollPlaylist(loadAnnotations);
