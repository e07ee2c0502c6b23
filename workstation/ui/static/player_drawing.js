// Draws a camera's boxes and paths over its video, and the magnified inset. Boxes are in source pixels.
const TRAIL_SECONDS = 2;
const MAX_PATH_GAP_SECONDS = 5;
const MAX_LABELLED_TRACKS = 6;
const MIN_INSET_SIDE_PIXELS = 56; // A 6 px drone then spans a ninth of the inset.
const INSET_SIDE_PER_BOX_SIDE = 2.5;
const COLORS = { drone: "#ff3b30", fall: "#4be1ff", other: "#ffffffd0", path: "#ffd24a" };

export const getCentre = ([left, top, width, height]) => [left + width / 2, top + height / 2];
const getColor = (track) => COLORS[track.is_fall ? "fall" : track.is_drone ? "drone" : "other"];

// Clears `canvas` and returns its context, in which one unit is a CSS pixel.
function resetCanvas(canvas) {
  const [width, height] = [canvas.clientWidth, canvas.clientHeight].map((size) => Math.round(size * devicePixelRatio));
  if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, { width, height });
  const context = canvas.getContext("2d");
  context.reset();
  context.scale(devicePixelRatio, devicePixelRatio);
  return context;
}

// Returns the scale and offset from the source pixels of `segment` to `canvas`, as for `object-fit: contain`.
export function computeFrameTransform(canvas, { width, height }) {
  const scale = Math.min(canvas.clientWidth / width, canvas.clientHeight / height);
  return { scale, x: (canvas.clientWidth - width * scale) / 2, y: (canvas.clientHeight - height * scale) / 2 };
}

const projectBox = ([left, top, width, height], { scale, x, y }, margin = 0) => [
  x + left * scale - margin,
  y + top * scale - margin,
  width * scale + 2 * margin,
  height * scale + 2 * margin,
];

export function drawOverlay(view, chosenTrack, isVisible) {
  const canvas = view.figure.querySelector("canvas");
  const context = resetCanvas(canvas);
  if (!view.segment || !isVisible) return;
  const [transform, time] = [computeFrameTransform(canvas, view.segment), view.frameTime];
  const boxes = new Map(view.trackStore.tracks.map((track) => [track, view.findBox(track)]).filter(([, box]) => box));
  const strokePath = (track, since, until, color, width) => {
    context.beginPath();
    let previousTime = -Infinity;
    for (const [sampleTime, ...box] of track.samples.filter(([sampleTime]) => since <= sampleTime && sampleTime <= until)) {
      context[sampleTime - previousTime > MAX_PATH_GAP_SECONDS ? "moveTo" : "lineTo"](...getCentre(projectBox(box, transform)));
      previousTime = sampleTime;
    }
    Object.assign(context, { strokeStyle: color, lineWidth: width, lineJoin: "round" }).stroke();
  };

  for (const track of view.trackStore.tracks) {
    if (track === chosenTrack && !track.is_fall) {
      strokePath(track, -Infinity, Infinity, "#00000050", 3);
      strokePath(track, -Infinity, time, COLORS.path, 1.5);
    } else if (track.is_fall) strokePath(track, -Infinity, time, COLORS.fall, 1.5);
    else if (boxes.has(track)) strokePath(track, time - TRAIL_SECONDS, time, getColor(track), 1);
  }
  for (const box of boxes.values()) context.clearRect(...projectBox(box, transform, view.segment.is_time_estimated ? 0 : 4)); // No path hides an object.
  for (const [track, box] of [...boxes].toReversed()) {
    const outline = projectBox(box, transform, 5);
    context.setLineDash(view.segment.is_time_estimated || !(track.is_drone || track.is_fall) ? [4, 3] : []);
    Object.assign(context, { strokeStyle: getColor(track), lineWidth: track === chosenTrack ? 2 : 1 }).strokeRect(...outline);
    if (track === chosenTrack || boxes.size <= MAX_LABELLED_TRACKS) drawLabel(context, track.label, outline, track.is_fall);
  }
}

// A falling object's label is below its box, because its drone is above it.
function drawLabel(context, text, [left, top, , height], isBelow) {
  Object.assign(context, { font: "12px system-ui, sans-serif", fillStyle: "#000000a0" });
  const width = context.measureText(text).width + 6;
  const [x, y] = [Math.max(0, Math.min(left, context.canvas.clientWidth - width)), isBelow || top < 18 ? top + height + 2 : top - 18];
  context.fillRect(x, y, width, 16);
  Object.assign(context, { fillStyle: "white" }).fillText(text, x + 3, y + 12);
}

// Draws the part of the frame of `view` around `box`, `widthFactor` times as wide as the box needs.
// Returns the side of that part in source pixels, or 0 if there is nothing to draw.
export function drawInset(canvas, view, box, widthFactor) {
  if (view.segment && !view.isReady) return null; // Keeps the last image during a seek.
  const context = resetCanvas(canvas);
  if (!view.segment || !box) return 0;
  const { element, segment } = view;
  const sidePerBoxSide = segment.is_time_estimated ? 1.4 : INSET_SIDE_PER_BOX_SIDE; // Such a box has its own margin.
  const side = Math.min(widthFactor * Math.max(MIN_INSET_SIDE_PIXELS, sidePerBoxSide * Math.max(box[2], box[3])), segment.width, segment.height);
  const [left, top] = getCentre(box).map((centre, axis) => Math.max(0, Math.min(centre - side / 2, [segment.width, segment.height][axis] - side)));
  const [scaleX, scaleY] = [element.videoWidth / segment.width, element.videoHeight / segment.height];
  context.imageSmoothingQuality = "high";
  context.drawImage(element, left * scaleX, top * scaleY, side * scaleX, side * scaleY, 0, 0, canvas.clientWidth, canvas.clientHeight);
  return side;
}
