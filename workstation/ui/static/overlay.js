// Draws a preview or video frame with its tracks. Confirmed drones and advisories get a solid box, others a dashed box.
const MAX_CANVAS_WIDTH = 1280;
const CSS_PIXELS_PER_LABEL = 100; // With less image width per object, labels would hide the drones.

export function drawPreview(canvas, image, { width, height, objects }, trails) {
  const maxWidth = Math.max(MAX_CANVAS_WIDTH, image.displayWidth ?? 0); // A video frame keeps its resolution.
  const canvasWidth = Math.min(maxWidth, Math.max(160, Math.round(canvas.clientWidth * devicePixelRatio)));
  const scale = canvasWidth / width;
  const canvasHeight = Math.min(2 * maxWidth, Math.round(height * scale));
  if (canvas.width !== canvasWidth || canvas.height !== canvasHeight) Object.assign(canvas, { width: canvasWidth, height: canvasHeight });
  const context = canvas.getContext("2d");
  const pixelRatio = canvasWidth / (canvas.clientWidth || canvasWidth); // Canvas pixels per CSS pixel.
  const shouldDrawLabels = objects.length <= Math.max(1, canvasWidth / pixelRatio / CSS_PIXELS_PER_LABEL);
  // Bilinear sampling below half size can skip a small drone entirely.
  context.imageSmoothingQuality = (image.displayWidth ?? image.width) > 2 * canvasWidth ? "medium" : "low";
  context.drawImage(image, 0, 0, canvasWidth, canvasHeight);

  for (const object of [...objects].sort((a, b) => a.confirmed - b.confirmed)) {
    const [left, top, boxWidth, boxHeight] = object.box.map((value) => value * scale);
    const margin = 4 * pixelRatio;
    context.strokeStyle = object.confirmed ? "#ff3b30" : object.advisory ? "#ffc24b" : "#ffffffd0";
    context.lineWidth = pixelRatio;
    context.setLineDash(object.confirmed || object.advisory ? [] : [3 * pixelRatio, 3 * pixelRatio]);
    context.beginPath();
    for (const { x, y } of trails.get(object.track)) context.lineTo(x * scale, y * scale);
    context.stroke();
    context.lineWidth = (object.confirmed ? 2 : 1) * pixelRatio;
    context.strokeRect(left - margin, top - margin, boxWidth + 2 * margin, boxHeight + 2 * margin);
    if (shouldDrawLabels) drawLabel(context, object, left - margin, top - margin, pixelRatio);
  }
}

function drawLabel(context, object, left, top, pixelRatio) {
  const text = getLabelText(object);
  context.font = `${object.confirmed ? "bold " : ""}${12 * pixelRatio}px system-ui, sans-serif`;
  const [width, height] = [context.measureText(text).width + 6 * pixelRatio, 16 * pixelRatio];
  const [x, y] = [Math.max(0, Math.min(left, context.canvas.width - width)), Math.max(0, top - height - pixelRatio)];
  context.fillStyle = object.confirmed ? "#c4211b" : "#00000070";
  context.fillRect(x, y, width, height);
  context.fillStyle = "white";
  context.fillText(text, x + 3 * pixelRatio, y + 12 * pixelRatio);
}

function getLabelText({ confirmed, suppressed, advisory, label }) {
  if (confirmed) return "DRONE";
  if (suppressed) return "drone, suppressed";
  if (advisory) return "unidentified";
  return label === "drone" ? "unknown" : label; // An unconfirmed track is never labelled as a drone.
}
