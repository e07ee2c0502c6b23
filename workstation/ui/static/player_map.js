// The player's map: each drone's whole path, and its position or bearing at the playback time.
import { fetchJson, interpolateSamples } from "./player_tracks.js";
import { appendSvgElement } from "./svg.js";

const IDLE_TIME_PER_LOAD_TIME = 20; // A long flight is slow to locate, so it is reloaded less often.

export class PlaybackMap {
  isStale = true;
  #nextLoadAt = 0;
  #markers = [];
  #maxGapSeconds = 0;

  constructor(figure, url) {
    Object.assign(this, { figure, url });
    // The shadow root keeps the map's element ids apart from those of the page's other map.
    this.shadowRoot = figure.querySelector("div").attachShadow({ mode: "open" });
  }

  async loadIfStale() {
    const startedAt = performance.now();
    if (!this.isStale || startedAt < this.#nextLoadAt) return;
    this.#nextLoadAt = Infinity;
    try {
      const map = await fetchJson(this.url);
      this.isStale = false;
      this.figure.hidden = !map;
      if (map) this.#render(map);
    } finally {
      this.#nextLoadAt = startedAt + (performance.now() - startedAt) * IDLE_TIME_PER_LOAD_TIME;
    }
  }

  showTime(time) {
    for (const { element, samples, moveTo } of this.#markers) {
      const values = interpolateSamples(samples, time, this.#maxGapSeconds);
      element.style.display = values ? "" : "none";
      if (values) moveTo(values);
    }
  }

  #render({ html, positions, bearings, step_seconds: stepSeconds }) {
    this.shadowRoot.innerHTML = html;
    this.#maxGapSeconds = 1.5 * stepSeconds;
    const layer = this.shadowRoot.querySelector(".playback-layer");
    const bearingMarkers = bearings.map((samples) => {
      const element = appendSvgElement(layer, "polyline", { class: "playback-bearing" });
      return { element, samples, moveTo: (points) => element.setAttribute("points", points.join(" ")) };
    });
    const positionMarkers = positions.map((samples) => {
      appendSvgElement(layer, "polyline", { class: "playback-path", points: samples.map(([, x, y]) => `${x},${y}`).join(" ") });
      const element = appendSvgElement(layer, "g", { class: "position" });
      appendSvgElement(element, "circle", { r: 14 });
      const label = appendSvgElement(element, "text", { y: -30, "text-anchor": "middle" });
      const moveTo = ([x, y, height]) => {
        element.setAttribute("transform", `translate(${x} ${y})`);
        label.textContent = positions.length > 4 ? "" : `${Math.round(height)} m up`;
      };
      return { element, samples, moveTo };
    });
    this.#markers = [...bearingMarkers, ...positionMarkers];
  }
}
