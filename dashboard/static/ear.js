/**
 * Voice detection, on the audio thread. It cuts the microphone's sound into utterances, and nothing else leaves it.
 * The page sends `true` to have it listen; it stops by itself after each utterance.
 */

/** @type {{ AudioWorkletProcessor: new () => { port: MessagePort }, registerProcessor: Function, sampleRate: number }} */
const { AudioWorkletProcessor, registerProcessor, sampleRate } = /** @type {any} */ (globalThis);

/** The lengths below are in frames of 20 ms. */
const FRAME = Math.round(sampleRate / 50);
/** Kept from before the first loud frame, since words begin softly. */
const LEAD = 20;
/** Less sound than this is a knock or a click. */
const SHORTEST = 8;
/** A pause this long ends the utterance. */
const PAUSE = 45;
const LONGEST = 3000;
/** The room's noise is the quietest frame among so many of the latest. */
const MEMORY = 150;
const ABOVE_NOISE = 3;
const AUDIBLE = 0.006;

class Ear extends AudioWorkletProcessor {
  #open = false;
  /** @type {number[]} */
  #pending = [];
  /** @type {number[]} */
  #levels = [];
  /** @type {Int16Array[]} */
  #frames = [];
  #loud = 0;
  #quiet = 0;

  constructor() {
    super();
    this.port.onmessage = ({ data }) => this.#reset(data);
  }

  /** @param {boolean} open */
  #reset(open) {
    [this.#open, this.#frames, this.#loud, this.#quiet] = [open, [], 0, 0];
  }

  /** @param {Float32Array[][]} inputs */
  process([[channel]]) {
    this.#pending.push(...(channel ?? []));
    while (this.#pending.length >= FRAME) this.#hear(this.#pending.splice(0, FRAME));
    return true;
  }

  /** @param {number[]} frame */
  #hear(frame) {
    const level = Math.sqrt(frame.reduce((sum, sample) => sum + sample * sample, 0) / FRAME);
    if (this.#levels.push(level) > MEMORY) this.#levels.shift();
    if (!this.#open) return;
    const isLoud = level > Math.max(AUDIBLE, ABOVE_NOISE * Math.min(...this.#levels));
    this.#frames.push(Int16Array.from(frame, (sample) => Math.max(-1, Math.min(1, sample)) * 32767));
    this.#loud += Number(isLoud);
    this.#quiet = isLoud ? 0 : this.#quiet + 1;
    const [isSpeech, isOver] = [this.#loud >= SHORTEST, this.#quiet >= PAUSE || this.#frames.length >= LONGEST];
    if (isOver && isSpeech) {
      this.port.postMessage({ frames: this.#frames });
      return this.#reset(false);
    }
    if (isOver) this.#loud = 0;
    if (!this.#loud) this.#frames = this.#frames.slice(-LEAD);
    this.port.postMessage({ level, isSpeech });
  }
}

registerProcessor("ear", Ear);
