/** The voice assistant: listen, send what was said, speak the answer, listen again. It is deaf while it speaks. */

import { around, byId, refusal, request, toast } from "./dom.js";
import { speak } from "./mouth.js";

const PHASES = {
  off: "Press, then just talk",
  starting: "Opening the microphone…",
  listening: "Listening",
  hearing: "Hearing you…",
  reading: "Making out the words…",
  thinking: "Thinking…",
  speaking: "Speaking",
};

/** Ends the conversation under way, if there is one. @type {AbortController | undefined} */
let session;
/** Ends the answer that is being spoken. */
let hush = new AbortController();

/** @param {keyof typeof PHASES} phase */
function show(phase) {
  const [panel, label] = [byId("voice", HTMLElement), byId("phase", HTMLElement)];
  if (!panel || !label || panel.dataset.phase === phase) return;
  [panel.dataset.phase, label.textContent] = [phase, PHASES[phase]];
  byId("listen", HTMLElement)?.setAttribute("aria-pressed", String(phase !== "off"));
  byId("hush", HTMLElement)?.toggleAttribute("hidden", phase !== "speaking");
}

/**
 * @param {string} url
 * @param {object} [content]
 */
async function ask(url, content) {
  const response = await request(url, content);
  if (!response.ok) throw await refusal(response);
  return response.json();
}

/**
 * One channel of 16 bits.
 * @param {Int16Array<ArrayBuffer>[]} frames
 * @param {number} rate
 */
function wav(frames, rate) {
  const size = frames.reduce((sum, frame) => sum + frame.byteLength, 0);
  const format = [Uint32Array.of(16), Uint16Array.of(1, 1), Uint32Array.of(rate, 2 * rate), Uint16Array.of(2, 16)];
  const head = ["RIFF", Uint32Array.of(36 + size), "WAVEfmt ", ...format, "data", Uint32Array.of(size)];
  return new Blob([...head, ...frames], { type: "audio/wav" });
}

/**
 * @param {AudioContext} context
 * @param {AbortSignal} signal Lets go of the microphone.
 */
async function openEar(context, signal) {
  if (!navigator.mediaDevices) throw new Error("Browsers give the microphone only to localhost and to https pages.");
  const audio = { echoCancellation: true, noiseSuppression: true };
  const stream = await navigator.mediaDevices.getUserMedia({ audio }).catch((/** @type {Error} */ error) => {
    const refused = error.name === "NotAllowedError";
    throw new Error(refused ? "Allow this page the microphone, and press again." : `No microphone works: ${error.message}`);
  });
  for (const track of stream.getTracks()) {
    if (signal.aborted) track.stop();
    signal.addEventListener("abort", () => track.stop());
    track.onended = () => (toast(new Error("The microphone is gone.")), stop());
  }
  await context.audioWorklet.addModule("/static/ear.js");
  const ear = new AudioWorkletNode(context, "ear", { channelCount: 1, channelCountMode: "explicit", numberOfOutputs: 0 });
  context.createMediaStreamSource(stream).connect(ear);
  return ear;
}

/**
 * @param {AudioWorkletNode} ear
 * @param {(phase: keyof typeof PHASES) => void} enter
 * @returns {Promise<Blob>}
 */
function utterance(ear, enter) {
  return new Promise((heard) => {
    ear.port.onmessage = ({ data: { frames, level, isSpeech } }) => {
      if (frames) return heard(wav(frames, ear.context.sampleRate));
      byId("listen", HTMLElement)?.style.setProperty("--level", Math.min(1, 3 * Math.sqrt(level)).toFixed(1));
      enter(isSpeech ? "hearing" : "listening");
    };
    ear.port.postMessage(true);
  });
}

/** @param {AbortSignal} signal */
async function converse(signal) {
  const context = new AudioContext();
  signal.addEventListener("abort", () => context.close());
  /** @param {keyof typeof PHASES} phase */
  const enter = (phase) => signal.aborted || show(phase);
  /** @param {unknown} error */
  const tell = (error) => signal.aborted || toast(error);
  /** @param {import("./mouth.js").Delivery} delivery */
  const answer = async (delivery) => {
    if (signal.aborted) return;
    enter("speaking");
    await speak(delivery, context, (hush = new AbortController()).signal);
  };
  const turn = async () => {
    const sound = await utterance(ear, enter);
    enter("reading");
    const { text } = await ask("/api/stt", sound);
    if (!text || signal.aborted) return;
    enter("thinking");
    await answer((await ask("/api/voice/talk", { text })).speech);
  };

  enter("starting");
  const ear = await openEar(context, signal);
  await ask("/api/voice/greeting").then(answer).catch(tell);
  while (!signal.aborted) await turn().catch(tell);
}

function stop() {
  hush.abort();
  session?.abort();
  session = undefined;
  show("off");
}

document.addEventListener("click", (event) => {
  if (around(event, "#hush")) hush.abort();
  if (!around(event, "#listen")) return;
  if (session) return stop();
  const { signal } = (session = new AbortController());
  converse(signal).catch((error) => signal.aborted || (stop(), toast(error)));
});
