// Three clearly distinct alarm sounds, each a sequence of tones that repeats at an interval.
const SOUNDS = {
  escalated: { frequenciesHz: [988, 1319, 1568, 988, 1319, 1568], intervalMs: 1500 },
  alarm: { frequenciesHz: [988, 740, 988, 740], intervalMs: 3000 },
  fault: { frequenciesHz: [440, 330], intervalMs: 15000 },
};

const TONE_DURATION_SECONDS = 0.2;
const CHIME_FREQUENCY_HZ = 660;
const CHIME_DURATION_SECONDS = 0.8;
const audioContext = new AudioContext();
let lastPlayedAt = -Infinity;

// Browsers block audio until the first user gesture. `onBlockedChange` receives whether it is blocked.
export function enableAudioOnGesture(onBlockedChange) {
  audioContext.onstatechange = () => onBlockedChange(audioContext.state !== "running");
  audioContext.onstatechange();
  for (const gesture of ["click", "keydown"]) addEventListener(gesture, () => audioContext.resume());
}

// `getSoundName` returns the key in SOUNDS of the sound to repeat, or null for silence.
export function startSoundLoop(getSoundName) {
  setInterval(() => {
    const soundName = getSoundName();
    if (soundName && performance.now() - lastPlayedAt >= SOUNDS[soundName].intervalMs) playSound(soundName);
  }, 250);
}

export function playSound(soundName) {
  if (audioContext.state !== "running") return;
  lastPlayedAt = performance.now();
  SOUNDS[soundName].frequenciesHz.forEach((frequency, index) => {
    playTone({ type: "triangle", frequency }, 0.6, index * TONE_DURATION_SECONDS, TONE_DURATION_SECONDS);
  });
}

// The single soft note of an advisory. It does not postpone a repeating sound.
export function playChime() {
  if (audioContext.state === "running") playTone({ type: "sine", frequency: CHIME_FREQUENCY_HZ }, 0.25, 0, CHIME_DURATION_SECONDS);
}

function playTone(oscillatorOptions, gain, delaySeconds, durationSeconds) {
  const startTime = audioContext.currentTime + delaySeconds;
  const oscillator = new OscillatorNode(audioContext, oscillatorOptions);
  const envelope = new GainNode(audioContext, { gain: 0 });
  envelope.gain.setValueAtTime(0, startTime);
  envelope.gain.linearRampToValueAtTime(gain, startTime + 0.02);
  envelope.gain.linearRampToValueAtTime(0, startTime + durationSeconds);
  oscillator.connect(envelope).connect(audioContext.destination);
  oscillator.start(startTime);
  oscillator.stop(startTime + durationSeconds);
}
