// A camera's stored tracks, loaded in windows around the playback position.
// A track is { id, label, is_drone, samples }, and a sample is [time, ...values], with time in Unix seconds.
const WINDOW_SECONDS = 20;
const WINDOW_OFFSETS = [0, 1, -1, 2, -2];
const MAX_SAMPLE_GAP_SECONDS = 1.5; // Across a longer gap the position is unknown.
const END_MARGIN_SECONDS = 0.1; // Half the interval at which a node samples detections.

export async function fetchJson(url) {
  const response = await fetch(url, { redirect: "error" });
  if (!response.ok) throw new Error(`GET ${url} returned status ${response.status}`);
  return response.json();
}

// Returns the values of `samples` at `time`, or null if there are none within `maxGapSeconds` on both sides.
export function interpolateSamples(samples, time, maxGapSeconds = MAX_SAMPLE_GAP_SECONDS) {
  const index = samples.findLastIndex(([sampleTime]) => sampleTime <= time);
  const [previous, next] = [samples[index], samples[index + 1]];
  if (previous && next && next[0] - previous[0] <= maxGapSeconds) {
    const fraction = (time - previous[0]) / (next[0] - previous[0]);
    return previous.map((value, column) => value + fraction * (next[column] - value)).slice(1);
  }
  return [previous, next].find((sample) => sample && Math.abs(sample[0] - time) <= END_MARGIN_SECONDS)?.slice(1) ?? null;
}

// Returns the [left, top, width, height] that encloses `track` within `toleranceSeconds` of `time`, or null.
export function findTrackBox(track, time, toleranceSeconds) {
  if (!toleranceSeconds) return interpolateSamples(track.samples, time);
  const boxes = [-1, -0.5, 0, 0.5, 1].map((step) => interpolateSamples(track.samples, time + step * toleranceSeconds)).filter(Boolean);
  if (boxes.length === 0) return null;
  const [left, top] = [0, 1].map((axis) => Math.min(...boxes.map((box) => box[axis])));
  const [right, bottom] = [0, 1].map((axis) => Math.max(...boxes.map((box) => box[axis] + box[axis + 2])));
  return [left, top, right - left, bottom - top];
}

export class TrackStore {
  tracks = []; // Drones first.
  #windows = new Map(); // By index: { tracks, isStale }.
  #fallTracks = [];

  constructor(cameraId, onChange) {
    Object.assign(this, { cameraId, onChange });
  }

  // Loads the windows around `time` that are missing or stale, and drops the others.
  loadAround(time) {
    const indexes = WINDOW_OFFSETS.map((offset) => Math.floor(time / WINDOW_SECONDS) + offset);
    for (const index of this.#windows.keys()) if (!indexes.includes(index)) this.#windows.delete(index);
    for (const index of indexes) if (this.#windows.get(index)?.isStale ?? true) this.#loadWindow(index);
  }

  invalidate() {
    for (const entry of this.#windows.values()) entry.isStale = true;
  }

  // Adds the falling objects of possible drops, which the node does not report as tracks.
  setFallTracks(tracks) {
    this.#fallTracks = tracks;
    this.#mergeWindows();
  }

  async #loadWindow(index) {
    const entry = { tracks: this.#windows.get(index)?.tracks ?? [], isStale: false };
    this.#windows.set(index, entry);
    try {
      entry.tracks = await fetchJson(`/playback/cameras/${this.cameraId}/tracks?since=${index * WINDOW_SECONDS}&seconds=${WINDOW_SECONDS}`);
      this.#mergeWindows();
    } catch {
      setTimeout(() => (entry.isStale = true), 3000); // The page's banner reports a lost connection.
    }
  }

  #mergeWindows() {
    const parts = [...this.#windows].sort(([a], [b]) => a - b).flatMap(([, entry]) => entry.tracks);
    const tracks = [...Map.groupBy(parts, (part) => part.id).values()].map((group) => ({ ...group.at(-1), samples: group.flatMap((part) => part.samples) }));
    this.tracks = [...tracks.sort((a, b) => b.is_drone - a.is_drone || a.id - b.id), ...this.#fallTracks];
    this.onChange();
  }
}
