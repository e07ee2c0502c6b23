// What the inset follows in the main camera: a track that the user chose, a fixed point, or else any drone in view.
import { computeFrameTransform, drawInset, getCentre } from "./player_drawing.js";

const MAX_CLICK_DISTANCE_CSS_PIXELS = 30;

export class InsetTarget {
  trackId = null;
  point = null; // In source pixels.
  isAutomatic = true;

  constructor(root) {
    this.trackSelect = root.querySelector("[name=track]");
    this.widthSelect = root.querySelector("[name=inset-width]");
    [this.canvas, this.caption] = root.querySelector(".player-inset").children;
  }

  // A `trackId` of null follows any drone.
  chooseTrack(trackId) {
    Object.assign(this, { trackId, point: null, isAutomatic: trackId === null });
  }

  // Chooses the track nearest to a click on the canvas of `view`, or else the clicked point.
  chooseByClick(view, { offsetX, offsetY, target: canvas }) {
    const { scale, x, y } = computeFrameTransform(canvas, view.segment);
    const point = [(offsetX - x) / scale, (offsetY - y) / scale];
    const measureDistance = (box) => (box ? Math.hypot(...getCentre(box).map((centre, axis) => centre - point[axis])) - box[2] / 2 : Infinity);
    const [nearest] = view.trackStore.tracks.map((track) => ({ track, distance: measureDistance(view.findBox(track)) })).sort((a, b) => a.distance - b.distance);
    if (nearest?.distance * scale < MAX_CLICK_DISTANCE_CSS_PIXELS) this.chooseTrack(nearest.track.id);
    else Object.assign(this, { trackId: null, point, isAutomatic: false });
  }

  // Chooses the next of the tracks that are in the shown frame.
  chooseNextTrack(view) {
    const tracks = view.segment ? view.trackStore.tracks.filter((track) => view.findBox(track)) : [];
    if (tracks.length) this.chooseTrack(tracks[(tracks.findIndex(({ id }) => id === this.trackId) + 1) % tracks.length].id);
  }

  // Draws the inset from `view`, and returns the track that it follows, if any.
  draw(view) {
    const { tracks } = view.trackStore;
    let track = tracks.find(({ id }) => id === this.trackId);
    if (this.isAutomatic && view.segment && !(track?.is_drone && view.findBox(track))) {
      track = tracks.find((item) => item.is_drone && view.findBox(item)) ?? track ?? tracks[0];
      this.trackId = track?.id ?? this.trackId;
    }
    const trackBox = track && view.segment && view.findBox(track);
    // An undetected track is shown where it was last seen, or where it will appear.
    const findNearestBox = () => (track.samples.findLast(([time]) => time <= view.frameTime) ?? track.samples[0]).slice(1);
    const box = this.point ? [...this.point, 0, 0] : trackBox || (track && view.segment && findNearestBox());
    const side = drawInset(this.canvas, view, box, Number(this.widthSelect.value));
    const subject = this.point ? "Fixed point" : `${track?.label}${trackBox ? "" : ", not detected"}`;
    if (side !== null) this.caption.textContent = side ? `${subject} · ${Math.round(side)} px wide` : "Click the video to magnify a part";
    this.#listTracks(tracks);
    return track;
  }

  #listTracks(tracks) {
    const options = [["", "Any drone"], ...(this.point ? [["point", "Fixed point"]] : []), ...tracks.map(({ id, label }) => [id, label])];
    const key = JSON.stringify(options);
    if (key !== this.optionsKey) this.trackSelect.replaceChildren(...options.map(([id, label]) => Object.assign(new Option(label, id), { trackId: id || null })));
    this.optionsKey = key;
    const value = this.point ? "point" : this.isAutomatic ? "" : String(this.trackId);
    if (this.trackSelect.value !== value || this.trackSelect.selectedIndex < 0) this.trackSelect.value = value;
  }
}
