// One camera in the player: plays its segments as one video. Times are Unix seconds.
import { fetchJson, findTrackBox, TrackStore } from "./player_tracks.js";

const MAX_JOINED_GAP_SECONDS = 0.25;
const MAX_DRIFT_SECONDS = 0.4; // Up to this, a camera catches up by changing its speed. Beyond it, it seeks.
const ESTIMATED_TIME_TOLERANCE_SECONDS = 1;
export const FRAME_MARGIN_SECONDS = 0.002; // A seek aims this far into a frame, so that rounding cannot miss it.

export const parseTime = (text) => Date.parse(text) / 1000;

export class CameraView {
  segments = [];
  segment = null; // The one that is shown.
  #elements = new Map(); // By segment: the video elements of the shown segment and of the next one.
  #mediaTime = 0; // Of the frame that is shown.

  // `onChange(view)` is called when the frame, the tracks or a segment's `error` has changed.
  constructor(id, figure, onChange) {
    Object.assign(this, { id, figure, notifyChange: () => onChange(this) });
    this.trackStore = new TrackStore(id, this.notifyChange);
  }

  get element() {
    return this.#elements.get(this.segment);
  }

  get isReady() {
    return !this.segment || (this.element.readyState >= HTMLMediaElement.HAVE_CURRENT_DATA && !this.element.seeking);
  }

  // The time of the frame that is shown.
  get frameTime() {
    const frameStart = this.segment.frameTimes?.findLast((time) => time <= this.#mediaTime + FRAME_MARGIN_SECONDS / 2);
    return this.segment.start + (frameStart ?? this.#mediaTime);
  }

  get clockTime() {
    return this.element.ended ? this.segment.end : this.segment.start + this.element.currentTime;
  }

  // `videos` are the camera's VideoResponse objects, earliest first.
  setVideos(videos) {
    const oldSegments = new Map(this.segments.map((segment) => [segment.id, segment]));
    this.name = videos.at(-1).camera;
    this.segments = videos.map((video, index) => {
      const [end, nextStart] = [video.ended_at, videos[index + 1]?.started_at].map(parseTime);
      const isJoined = end < nextStart && nextStart - end < MAX_JOINED_GAP_SECONDS;
      return Object.assign(oldSegments.get(video.id) ?? {}, video, { start: parseTime(video.started_at), end: isJoined ? nextStart : end });
    });
    this.trackStore.invalidate();
  }

  findSegment(time) {
    return this.segments.findLast(({ start, end, error }) => start <= time && time < end && !error) ?? null;
  }

  findNextSegment(time) {
    return this.segments.find(({ start, error }) => start > time && !error);
  }

  // Returns the box of `track` in the shown frame. If the frame's time is an estimate, the box is that much larger.
  findBox(track) {
    return findTrackBox(track, this.frameTime, this.segment.is_time_estimated ? ESTIMATED_TIME_TOLERANCE_SECONDS : 0);
  }

  seekTo(time) {
    this.#selectSegment(time);
    if (!this.segment) return;
    this.element.currentTime = time - this.segment.start;
    if (this.element.readyState > HTMLMediaElement.HAVE_NOTHING) return;
    this.#mediaTime = time - this.segment.start; // Until the file loads, the caption and the boxes are those of `time`.
    this.notifyChange();
  }

  // Keeps the video at `time`, which advances at `rate`. A `rate` of 0 pauses it.
  followClock(time, rate) {
    this.#selectSegment(time);
    if (!this.segment) return;
    const { element } = this;
    const lagSeconds = time - this.clockTime;
    if (Math.abs(lagSeconds) > MAX_DRIFT_SECONDS * Math.max(rate, 1) && !element.seeking) this.seekTo(time);
    if (rate === 0 || element.ended) return element.pause();
    const correction = Math.max(-5, Math.min(5, Math.trunc((lagSeconds / rate) * 30))) / 10;
    element.playbackRate = rate * (1 + correction);
    if (element.paused) element.play().catch(() => {}); // A pause rejects it. A failure fires `error`.
  }

  // Frees the decoders of a camera that is not shown.
  releaseVideos() {
    this.segment = null;
    this.#keepElements([]);
  }

  // Returns the time of the next (`direction` 1) or previous (-1) frame, or undefined if there is none.
  async findAdjacentFrameTime(time, direction) {
    const ordered = direction > 0 ? this.segments : this.segments.toReversed();
    for (const segment of ordered.filter(({ start, end, error }) => !error && (direction > 0 ? end > time : start <= time))) {
      const times = (await this.loadFrameTimes(segment)).map((offset) => segment.start + offset);
      const frameTime = direction > 0 ? times.find((item) => item > time) : times.findLast((item) => item < time - 1.5 * FRAME_MARGIN_SECONDS);
      if (frameTime !== undefined) return frameTime;
    }
  }

  // Browsers expose no frame rate, and after a seek they report its target instead of the frame's time.
  async loadFrameTimes(segment) {
    if (segment.frameTimes) return segment.frameTimes;
    segment.frameTimesRequest ??= fetchJson(`/playback/clips/${segment.id}/frame-times`).finally(() => delete segment.frameTimesRequest);
    segment.frameTimes = await segment.frameTimesRequest;
    this.notifyChange();
    return segment.frameTimes;
  }

  #selectSegment(time) {
    const [segment, previousSegment] = [this.findSegment(time), this.segment];
    this.segment = segment;
    // The next segment waits until this one has a frame, so that it does not delay the start.
    const nextSegment = this.findNextSegment(time);
    const shouldPreload = !segment || this.#elements.has(nextSegment) || this.element?.readyState >= HTMLMediaElement.HAVE_CURRENT_DATA;
    this.#keepElements([segment, shouldPreload && nextSegment].filter(Boolean));
    if (this.isReady) this.trackStore.loadAround(time);
    if (segment === previousSegment) return;
    this.#mediaTime = this.element?.currentTime ?? 0;
    this.notifyChange();
  }

  #keepElements(segments) {
    for (const segment of segments) if (!this.#elements.has(segment)) this.#elements.set(segment, this.#createElement(segment));
    for (const [segment, element] of this.#elements) {
      element.classList.toggle("shown", segment === this.segment);
      if (segment !== this.segment) element.pause();
      if (segments.includes(segment)) continue;
      this.#elements.delete(segment);
      element.remove();
      element.removeAttribute("src");
      element.load();
    }
  }

  #createElement(segment) {
    const element = Object.assign(document.createElement("video"), { src: segment.url, muted: true, playsInline: true, preload: "auto" });
    const showFrame = (mediaTime) => {
      if (element !== this.element) return;
      this.#mediaTime = mediaTime;
      this.trackStore.loadAround(this.frameTime);
      this.notifyChange();
    };
    const handleVideoFrame = (_, { mediaTime }) => {
      showFrame(element.paused ? element.currentTime : mediaTime);
      element.requestVideoFrameCallback(handleVideoFrame);
    };
    element.requestVideoFrameCallback(handleVideoFrame);
    element.onloadeddata = element.onseeked = () => showFrame(element.currentTime);
    element.onerror = () => {
      segment.error = element.error;
      this.notifyChange();
    };
    this.figure.querySelector("canvas").before(element);
    return element;
  }
}
