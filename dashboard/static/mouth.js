/** Says a text aloud: with one of the browser's own voices if it has one that fits, else with the daemon's. */

import { refusal, request } from "./dom.js";

/** @typedef {{ text: string, voice_type: string, rate: number, language: string | null, by_browser: boolean }} Delivery */

/** Browsers tell no voice's sex, so these are the usual voices of Windows, macOS and Android. */
const NAMES = {
  male: /\b(male|alex|daniel|david|fred|george|james|mark|markus|stefan|thomas|paul|jorge|pablo|luca)\b/i,
  female: /\b(female|samantha|karen|moira|tessa|zira|hazel|susan|anna|hedda|katja|am[eé]lie|hortense|m[oó]nica|helena|alice)\b/i,
};

// Some browsers load their voices only once they are asked for them.
globalThis.speechSynthesis?.getVoices();

/**
 * Only one that runs on this machine: the others send the text to the browser's maker.
 * @param {Delivery} delivery
 */
function ownVoice({ by_browser, voice_type, language }) {
  const code = language ?? navigator.language.split("-")[0];
  const voices = by_browser ? (globalThis.speechSynthesis?.getVoices() ?? []) : [];
  const fitting = voices.filter((voice) => voice.localService && voice.lang.split(/[-_]/)[0] === code);
  const [wanted, other] = voice_type === "male" ? [NAMES.male, NAMES.female] : [NAMES.female, NAMES.male];
  return fitting.find(({ name }) => wanted.test(name)) ?? fitting.find(({ name }) => !other.test(name));
}

/**
 * @param {string} sentence
 * @param {SpeechSynthesisVoice} voice
 * @param {number} rate
 * @param {AbortSignal} signal
 * @returns {Promise<boolean>} False if the voice failed.
 */
function utter(sentence, voice, rate, signal) {
  return new Promise((over) => {
    const utterance = Object.assign(new SpeechSynthesisUtterance(sentence), { voice, lang: voice.lang, rate });
    utterance.onend = () => over(true);
    utterance.onerror = () => over(false);
    signal.onabort = () => (speechSynthesis.cancel(), over(true));
    speechSynthesis.speak(utterance);
  });
}

/**
 * @param {string} text
 * @param {AudioContext} context
 */
async function synthesise(text, context) {
  const response = await request("/api/tts", { text });
  if (!response.ok) throw await refusal(response);
  return context.decodeAudioData(await response.arrayBuffer());
}

/**
 * @param {AudioBuffer} buffer
 * @param {AudioContext} context
 * @param {AbortSignal} signal
 */
function play(buffer, context, signal) {
  return new Promise((over) => {
    const source = new AudioBufferSourceNode(context, { buffer });
    source.onended = over;
    signal.onabort = () => over(source.stop());
    source.connect(context.destination);
    source.start();
  });
}

/**
 * A sentence at a time, so that the first is heard while the next is made.
 * @param {Delivery} delivery
 * @param {AudioContext} context
 * @param {AbortSignal} signal
 */
export async function speak(delivery, context, signal) {
  const parts = [...new Intl.Segmenter(undefined, { granularity: "sentence" }).segment(delivery.text)];
  const sentences = parts.map(({ segment }) => segment).filter((sentence) => /[\p{L}\p{N}]/u.test(sentence));
  const voice = ownVoice(delivery);
  while (voice && sentences.length && !signal.aborted && (await utter(sentences[0], voice, delivery.rate, signal))) {
    sentences.shift();
  }
  const hushed = new Promise((over) => signal.addEventListener("abort", () => over([])));
  let playing = Promise.resolve();
  for (const sentence of sentences) {
    if (signal.aborted) return;
    const [buffer] = await Promise.race([hushed, Promise.all([synthesise(sentence, context), playing])]);
    if (!signal.aborted) playing = play(buffer, context, signal);
  }
  await playing;
}
