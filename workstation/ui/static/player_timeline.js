// The player's timeline: a slider, each camera's recorded spans, and the alarm's marks.
import { parseTime } from "./player_camera.js";

const MARK_SYMBOLS = { entered: "▶", hovered: "●", left: "■", drop: "▼" };
const SAME_MARK_SECONDS = 0.05;

const createElement = (tagName, properties) => Object.assign(document.createElement(tagName), properties);

// Returns the API's AlarmMark with Unix times, and with the track that the inset should follow.
export function parseMark(mark) {
  const fallTrack = mark.fall_path.length && {
    id: `drop ${mark.track_id} ${mark.time}`,
    label: mark.label,
    is_fall: true,
    samples: mark.fall_path.map(({ time, box }) => [parseTime(time), ...box]),
  };
  return { ...mark, time: parseTime(mark.time), end: parseTime(mark.end_time ?? mark.time), fallTrack, trackId: fallTrack.id ?? mark.track_id };
}

export class Timeline {
  start = 0;
  end = 0;
  marks = [];
  #markIndex = -1;

  constructor(root, { formatTime, onSeek, onMark }) {
    Object.assign(this, { root, formatTime, onMark, slider: root.querySelector("[type=range]") });
    this.slider.addEventListener("input", () => onSeek(this.start + this.slider.valueAsNumber));
  }

  showTime(time) {
    this.slider.value = time - this.start;
    this.slider.ariaValueText = this.formatTime(time);
  }

  // Goes to the mark after (`direction` 1) or before (-1) `time`. Marks of the same instant are visited in turn.
  goToAdjacentMark(time, direction) {
    const isAtMark = Math.abs(this.marks[this.#markIndex]?.time - time) < SAME_MARK_SECONDS;
    const nextIndex = () => this.marks.findIndex((mark) => mark.time > time);
    const previousIndex = () => this.marks.findLastIndex((mark) => mark.time < time);
    this.#goToMark(isAtMark ? this.#markIndex + direction : direction > 0 ? nextIndex() : previousIndex());
  }

  render(views) {
    const segments = views.flatMap((view) => view.segments);
    this.start = Math.min(...segments.map((segment) => segment.start));
    this.end = Math.max(...segments.map((segment) => segment.end));
    this.slider.max = segments.length && this.end - this.start;
    const lanes = views.map((view) => {
      const lane = createElement("div", { className: "player-lane", title: view.name });
      lane.append(...view.segments.map(({ start, end }) => this.#setSpan(createElement("span"), start, end)));
      return lane;
    });
    const pins = this.marks.map((mark, index) => {
      const pin = this.#setSpan(this.#createMarkButton(index, MARK_SYMBOLS[mark.kind]), mark.time, mark.end);
      return Object.assign(pin, { title: `${mark.label}, ${this.formatTime(mark.time)}`, tabIndex: -1, hidden: mark.end < this.start || mark.time > this.end });
    });
    this.root.querySelector(".player-lanes").replaceChildren(...lanes);
    this.root.querySelector(".player-pins").replaceChildren(...pins);
    this.root.querySelector(".player-marks").replaceChildren(...this.marks.map((mark, index) => this.#createMarkItem(mark, index)));
  }

  #createMarkItem(mark, index) {
    const item = createElement("li");
    const duration = mark.kind === "hovered" && `${Math.round(mark.end - mark.time)} s`;
    const details = [this.formatTime(mark.time), duration, `Drone ${mark.track_id} in ${mark.camera}`, mark.location].filter(Boolean).join(" · ");
    item.append(this.#createMarkButton(index, `${MARK_SYMBOLS[mark.kind]} ${mark.label}`), createElement("span", { textContent: details }));
    if (mark.snapshot_url) item.lastChild.append(" · ", createElement("a", { href: mark.snapshot_url, target: "_blank", textContent: "Snapshot" }));
    return item;
  }

  #createMarkButton(index, textContent) {
    return createElement("button", { className: `secondary mark-${this.marks[index].kind}`, textContent, onclick: () => this.#goToMark(index) });
  }

  #goToMark(index) {
    if (!this.marks[index]) return;
    this.#markIndex = index;
    this.onMark(this.marks[index]);
  }

  #setSpan(element, start, end) {
    const [left, right] = [start, end].map((time) => 100 * Math.max(0, Math.min(1, (time - this.start) / (this.end - this.start))));
    Object.assign(element.style, { left: `${left}%`, width: `${right - left}%` });
    return element;
  }
}
