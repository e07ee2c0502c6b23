// The playback position that all cameras share, in Unix seconds.
// While playing, the first shown camera that has video sets it, and the others follow.
import { FRAME_MARGIN_SECONDS } from "./player_camera.js";

export class PlaybackClock {
  time = 0;
  rate = 1;
  isPlaying = false;
  isAtEnd = false; // Playback has run out of video, and resumes if more arrives.
  views = []; // The shown cameras, the main one first.
  #animationFrame;
  #pendingStep = Promise.resolve();

  constructor(onChange) {
    this.onChange = onChange;
  }

  seekTo(time) {
    Object.assign(this, { time, isAtEnd: false });
    this.views.forEach((view) => this.seekView(view));
    this.onChange();
  }

  seekView(view) {
    view.seekTo(this.time);
    if (view.segment && !this.isPlaying) view.loadFrameTimes(view.segment).catch(console.warn);
  }

  // Plays from `startTime`, or else from the current position.
  play(startTime) {
    Object.assign(this, { isPlaying: true, isAtEnd: false });
    if (startTime !== undefined) this.seekTo(startTime);
    cancelAnimationFrame(this.#animationFrame);
    this.#advance();
  }

  // Stops all cameras at the leading camera's frame.
  pause() {
    if (!this.isPlaying) return;
    const leader = this.#findLeader();
    this.#stop();
    this.seekTo(leader?.isReady ? leader.frameTime + FRAME_MARGIN_SECONDS : this.time);
  }

  // Pauses, and goes to the next (`direction` 1) or previous (-1) frame of the main camera.
  stepFrame(direction) {
    this.pause();
    const step = async () => {
      const frameTime = await this.views[0]?.findAdjacentFrameTime(this.time, direction);
      if (frameTime !== undefined) this.seekTo(frameTime + FRAME_MARGIN_SECONDS);
    };
    return (this.#pendingStep = this.#pendingStep.then(step, step));
  }

  #findLeader() {
    return this.views.find((view) => view.segment && !view.segment.error);
  }

  #stop() {
    this.isPlaying = false;
    cancelAnimationFrame(this.#animationFrame);
    for (const view of this.views) view.element?.pause();
  }

  #advance() {
    const leader = this.#findLeader();
    if (leader) this.time = leader.clockTime;
    if (!this.views.some((view) => view.findSegment(this.time))) {
      const nextStart = Math.min(...this.views.map((view) => view.findNextSegment(this.time)?.start ?? Infinity));
      if (nextStart === Infinity) return this.#stopAtEnd(leader);
      this.time = nextStart;
    }
    const rate = this.views.every((view) => view.isReady) ? this.rate : 0; // All wait for one that loads.
    for (const view of this.views) view.followClock(this.time, rate);
    this.onChange();
    this.#animationFrame = requestAnimationFrame(() => this.#advance());
  }

  #stopAtEnd(leader) {
    this.#stop();
    this.seekTo(leader ? leader.segment.end - FRAME_MARGIN_SECONDS : this.time);
    this.isAtEnd = true;
  }
}
