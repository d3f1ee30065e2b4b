/** The composer, and replies while they arrive. */

import { dispatch } from "./actions.js";
import { AGENT, all, around, byId, fragment, merged, toast } from "./dom.js";
import { morph } from "./morph.js";
import { go } from "./navigate.js";
import { refresh } from "./regions.js";

/** A request's body may have 25 MB, and base64 adds a third. */
const ATTACHED_BYTES = 16_000_000;
const REPLIES_KEPT = 20;

/** @type {Map<number, { request: number, text: string, drawn?: string }>} By run. */
const arriving = new Map();
/** @type {File[]} */
let attached = [];

const field = () => byId("message", HTMLTextAreaElement);
const chat = () => byId("composer", HTMLFormElement)?.dataset.chat ?? "";

const draw = merged(async () => {
  for (const [run, reply] of arriving) {
    const [place, text] = [byId(`stream-${run}`, HTMLElement), reply.text];
    if (!place || (reply.drawn === text && place.hasChildNodes())) continue;
    const fresh = /** @type {Element} */ (place.cloneNode());
    fresh.append(await fragment("/panel/prose", text).catch(() => text));
    morph(place, fresh);
    reply.drawn = text;
  }
}, 50);

/** @param {import("./events.js").Token} token */
export function onToken({ run, request, text }) {
  const before = arriving.get(run);
  arriving.set(run, { request, text: (before?.request === request ? before.text : "") + text });
  [...arriving.keys()].slice(0, -REPLIES_KEPT).forEach((old) => arriving.delete(old));
  draw();
}

/** @param {File[]} files */
function attach(files) {
  if (files.reduce((bytes, file) => bytes + file.size, 0) > ATTACHED_BYTES) {
    return toast(new Error("A message’s attachments may have 16 MB together."));
  }
  attached = files;
  const chip = (/** @type {File} */ file) => {
    const button = Object.assign(document.createElement("button"), { type: "button", className: "chip" });
    Object.assign(button, { textContent: `${file.name} ×`, ariaLabel: `Remove ${file.name}` });
    button.addEventListener("click", () => attach(attached.filter((other) => other !== file)));
    return button;
  };
  byId("attached", HTMLElement)?.replaceChildren(...files.map(chip));
}

/** @param {File} file */
async function upload(file) {
  /** @type {string} */
  const url = await new Promise((done, fail) => {
    const reader = new FileReader();
    reader.onload = () => done(String(reader.result));
    reader.onerror = () => fail(new Error(`${file.name} cannot be read.`));
    reader.readAsDataURL(file);
  });
  return { name: file.name, base64: url.slice(url.lastIndexOf(",") + 1) };
}

/** @param {HTMLElement} form */
async function send(form) {
  const [box, id] = [field(), chat()];
  const message = box?.value ?? "";
  if (!box || form.ariaDisabled || (!message.trim() && attached.length === 0)) return;
  if (document.querySelector("[data-open-run]")) return toast("Wait for the reply, or stop it first.");
  form.ariaDisabled = "true";
  try {
    const attachments = await Promise.all(attached.map(upload));
    const { data } = await dispatch({ chat: { message, conversation: Number(id) || null, attachments, wait: false } });
    // Only now, so that a message that could not be sent is not lost; and only what was sent.
    box.value = box.value.replace(message, "");
    sessionStorage.removeItem(`draft${AGENT}-${id}`);
    sessionStorage.setItem(`draft${AGENT}-${data.conversation}`, box.value);
    attach([]);
    if (!id) await go(`/?chat=${data.conversation}`);
    document.querySelector(".chat .scroll")?.scrollTo(0, 0);
    refresh("run_started");
  } catch (error) {
    toast(error);
  } finally {
    form.ariaDisabled = null;
  }
}

document.addEventListener("arrived", () => {
  const box = field();
  if (!box) return;
  box.value ||= sessionStorage.getItem(`draft${AGENT}-${chat()}`) ?? "";
  // On a phone the keyboard would cover half of the page.
  if (matchMedia("(pointer: fine)").matches) box.focus();
  attach(attached);
  draw();
});

document.addEventListener("rendered", draw);

document.addEventListener("submit", (event) => {
  const form = around(event, "#composer");
  if (!form) return;
  event.preventDefault();
  send(form);
});

document.addEventListener("keydown", (event) => {
  if (event.target !== field() || event.key !== "Enter" || event.shiftKey || event.isComposing) return;
  event.preventDefault();
  field()?.form?.requestSubmit();
});

document.addEventListener("input", ({ target }) => {
  if (target === field()) sessionStorage.setItem(`draft${AGENT}-${chat()}`, field()?.value ?? "");
  if (target instanceof HTMLInputElement && target.files && target.form?.id === "composer") {
    attach([...attached, ...target.files]);
    target.value = "";
  }
});

document.addEventListener("click", (event) => {
  const [starter, box] = [around(event, "[data-say]"), field()];
  if (starter && box) {
    box.value ||= starter.dataset.say || starter.textContent;
    box.focus();
  }
  for (const turn of around(event, "#stop") ? all("[data-open-run]") : []) {
    dispatch({ cancel: { run: Number(turn.dataset.openRun) } }).catch(toast);
  }
});

/**
 * @param {Event} event
 * @param {DataTransfer | null} transfer
 */
function receive(event, transfer) {
  if (!around(event, ".chat") || !transfer?.types.includes("Files")) return;
  event.preventDefault();
  if (transfer.files.length > 0) attach([...attached, ...transfer.files]);
}

document.addEventListener("paste", (event) => receive(event, event.clipboardData));
document.addEventListener("dragover", (event) => receive(event, event.dataTransfer));
document.addEventListener("drop", (event) => receive(event, event.dataTransfer));
