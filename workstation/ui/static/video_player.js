// Plays one connection's live video: reassembles batches, decodes them with WebCodecs and paces the frames.
const FRAGMENT_HEADER_BYTES = 8;
const MAX_JITTER_MS = 150; // The longest that a decoded frame waits for its turn.
const JITTER_DECAY_MS = 1; // Per frame.
const MAX_DECODED_FRAMES = 8; // A hardware decoder stalls if too many of its frames are held.
const MAX_UNDECODED_FRAMES = 512;
// A decoder may hold up to 16 frames of a stream that does not declare its reordering.
const MAX_DECODER_DELAY_MS = 600;
const MAX_DELAYED_FRAMES = 30;
// Drawing competes with decoding for the main thread, so a slow browser draws less often instead of falling behind.
const MAX_DECODE_BACKLOG = 4;
const BACKLOG_FRAME_INTERVAL_MS = 400;
const MAX_CLOCK_DRIFT = 0.0005; // Between the node's clock and this one.

// Any Main-profile string selects the decoder, which then reads the parameter sets in the stream.
export const CODEC_STRINGS = { h264: "avc1.42e01f", hevc: "hev1.1.6.L153.B0" };

export class VideoPlayer {
  #socket;
  #decoder;
  #listeners;
  #batch = null;
  #configuration = null;
  #metadataByTimestamp = new Map();
  #decodedFrames = [];
  #clockOffsetMs = Infinity; // This clock minus the node's, plus the shortest transit time.
  #clockOffsetAt = 0;
  #playoutOffsetMs = -Infinity; // This clock minus the stream's, when a frame is due.
  #delayedFrameCount = 0; // Consecutive camera frames that an idle decoder has delayed.
  #animationId = null;
  #scheduledAt = -Infinity;

  // `listeners` has onFrame(image, metadata, { capturedAt, sentAt }), onClose(reason) and onDecodeError().
  constructor(url, listeners) {
    this.#listeners = listeners;
    this.#decoder = new VideoDecoder({ output: (image) => this.#scheduleFrame(image), error: listeners.onDecodeError });
    this.#socket = Object.assign(new WebSocket(url), {
      binaryType: "arraybuffer",
      onclose: () => listeners.onClose("The connection was closed"),
      onmessage: ({ data }) => (typeof data === "string" ? listeners.onClose(data) : this.#addFragment(data)),
    });
  }

  close() {
    this.#socket.onmessage = this.#socket.onclose = null;
    this.#socket.close();
    if (this.#decoder.state !== "closed") this.#decoder.close();
    cancelAnimationFrame(this.#animationId);
    for (const { image } of this.#decodedFrames.splice(0)) image.close();
  }

  #addFragment(buffer) {
    this.#socket.send("");
    const header = new DataView(buffer);
    const [size, offset, content] = [header.getUint32(0), header.getUint32(4), new Uint8Array(buffer, FRAGMENT_HEADER_BYTES)];
    if (offset === 0) this.#batch = new Uint8Array(size);
    this.#batch.set(content, offset);
    if (offset + content.length < size) return;
    let position = this.#batch.indexOf(10) + 1;
    try {
      for (const metadata of JSON.parse(new TextDecoder().decode(this.#batch.subarray(0, position))).frames) {
        this.#decodeFrame(metadata, this.#batch.subarray(position, (position += metadata.size)));
      }
    } catch {
      this.#listeners.onDecodeError();
    }
  }

  #decodeFrame(metadata, data) {
    // A frame that queued anywhere on its way is older by that time, although the clocks are not synchronised.
    const now = performance.now();
    const driftMs = (now - this.#clockOffsetAt) * MAX_CLOCK_DRIFT;
    [this.#clockOffsetMs, this.#clockOffsetAt] = [Math.min(this.#clockOffsetMs + driftMs, now - metadata.sent_at * 1000), now];
    if (metadata.is_keyframe) this.#configureDecoder(metadata, data);
    const timestamp = Math.round(metadata.time * 1e6);
    this.#metadataByTimestamp.set(timestamp, { ...metadata, receivedAt: now });
    if (this.#metadataByTimestamp.size > MAX_UNDECODED_FRAMES) this.#metadataByTimestamp.delete(this.#metadataByTimestamp.keys().next().value);
    this.#decoder.decode(new EncodedVideoChunk({ type: metadata.is_keyframe ? "key" : "delta", timestamp, data }));
  }

  #configureDecoder({ codec: codecName, width, height, is_encoded: isEncoded }, data) {
    const codec = codecName === "h264" ? readH264CodecString(data) : CODEC_STRINGS[codecName];
    const configuration = [codec, width, height, isEncoded].join();
    if (configuration === this.#configuration) return;
    this.#configuration = configuration;
    this.#decoder.configure({ codec, codedWidth: width, codedHeight: height, optimizeForLatency: true });
  }

  #scheduleFrame(image) {
    const metadata = this.#metadataByTimestamp.get(image.timestamp);
    if (!this.#metadataByTimestamp.delete(image.timestamp)) return image.close();
    const isDelayed = !metadata.is_encoded && !this.#decoder.decodeQueueSize && performance.now() - metadata.receivedAt > MAX_DECODER_DELAY_MS;
    this.#delayedFrameCount = isDelayed ? this.#delayedFrameCount + 1 : 0;
    if (this.#delayedFrameCount > MAX_DELAYED_FRAMES) {
      image.close();
      return this.#listeners.onDecodeError();
    }
    const hasBacklog = this.#decoder.decodeQueueSize > MAX_DECODE_BACKLOG;
    if (hasBacklog && performance.now() - this.#scheduledAt < BACKLOG_FRAME_INTERVAL_MS) return image.close();
    this.#scheduledAt = performance.now();
    const transitMs = performance.now() - image.timestamp / 1000;
    this.#playoutOffsetMs = Math.min(Math.max(this.#playoutOffsetMs - JITTER_DECAY_MS, transitMs), transitMs + MAX_JITTER_MS);
    if (this.#decodedFrames.push({ image, metadata, dueAt: image.timestamp / 1000 + this.#playoutOffsetMs }) > MAX_DECODED_FRAMES) {
      this.#decodedFrames.shift().image.close();
      this.#playoutOffsetMs -= Math.max(0, this.#decodedFrames[0].dueAt - performance.now());
      this.#decodedFrames[0].dueAt = 0;
    }
    this.#animationId ??= requestAnimationFrame(() => this.#presentFrame());
  }

  // Shows the latest frame that is due, and drops those before it.
  #presentFrame() {
    const dueFrames = this.#decodedFrames.splice(0, this.#decodedFrames.findLastIndex(({ dueAt }) => dueAt <= performance.now()) + 1);
    this.#animationId = this.#decodedFrames.length ? requestAnimationFrame(() => this.#presentFrame()) : null;
    const frame = dueFrames.at(-1);
    if (frame) {
      const [capturedAt, sentAt] = [frame.metadata.captured_at, frame.metadata.sent_at].map((time) => time * 1000 + this.#clockOffsetMs);
      this.#listeners.onFrame(frame.image, frame.metadata, { capturedAt, sentAt });
    }
    for (const { image } of dueFrames) image.close();
  }
}

// Returns the profile, constraints and level of the sequence parameter set in an Annex B key frame.
function readH264CodecString(data) {
  const index = data.findIndex((byte, index) => (byte & 0x1f) === 7 && data[index - 1] === 1 && data[index - 2] === 0 && data[index - 3] === 0);
  if (index < 0) throw new Error("The key frame has no sequence parameter set");
  return `avc1.${[...data.subarray(index + 1, index + 4)].map((byte) => byte.toString(16).padStart(2, "0")).join("")}`;
}
