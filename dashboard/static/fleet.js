/** The hub's overview: completing an @mention, and the controls that a plain form cannot be. */

import { dispatch } from "./actions.js";
import { all, around, byId, toast } from "./dom.js";

const OFFERED = 8;
/** The mention that is being typed, up to the caret. */
const MENTION = /(?<=^|[\s(,;])@([\w-]*)$/;

/** @param {Event} event */
function taskField({ target }) {
  return target instanceof HTMLTextAreaElement && target.form?.id === "dispatch" ? target : null;
}

/** @param {HTMLElement} known */
function option(known) {
  const [item, tag, name] = [document.createElement("li"), document.createElement("span"), known.getAttribute("value") ?? ""];
  Object.assign(item, { id: `mention-${name}`, role: "option", textContent: name }).dataset.name = name;
  Object.assign(tag, { className: "tag", textContent: known.dataset.life }).dataset.state = known.dataset.life;
  if (known.dataset.life) item.append(tag);
  return item;
}

/**
 * @param {HTMLTextAreaElement} field
 * @param {HTMLElement | undefined} chosen
 */
function select(field, chosen) {
  all("#mentions li").forEach((item) => (item.ariaSelected = String(item === chosen)));
  field.setAttribute("aria-activedescendant", chosen?.id ?? "");
  byId("mentions", HTMLElement)?.toggleAttribute("hidden", !chosen);
}

/** @param {HTMLTextAreaElement} field */
function offer(field) {
  const typed = MENTION.exec(field.value.slice(0, field.selectionStart))?.[1].toLowerCase();
  const place = (/** @type {HTMLElement} */ known) => known.getAttribute("value")?.toLowerCase().indexOf(typed ?? "") ?? -1;
  const fitting = typed === undefined ? [] : all("#roster option").filter((known) => place(known) >= 0);
  const items = fitting.sort((one, other) => place(one) - place(other)).slice(0, OFFERED).map(option);
  byId("mentions", HTMLElement)?.replaceChildren(...items);
  select(field, items[0]);
}

/**
 * @param {HTMLTextAreaElement} field
 * @param {HTMLElement} item
 */
function complete(field, item) {
  const start = MENTION.exec(field.value.slice(0, field.selectionStart))?.index ?? field.selectionStart;
  field.setRangeText(`@${item.dataset.name} `, start, field.selectionStart, "end");
  select(field, undefined);
}

document.addEventListener("input", (event) => {
  const field = taskField(event);
  if (field) offer(field);
});

document.addEventListener("focusout", (event) => {
  const field = taskField(event);
  if (field) select(field, undefined);
});

// While capturing, so that Escape closes the list before it leaves the field.
document.addEventListener("keydown", (event) => {
  const field = taskField(event);
  if (!field || event.isComposing) return;
  const items = all("#mentions:not([hidden]) li");
  const at = items.findIndex((item) => item.ariaSelected === "true");
  const move = { ArrowDown: 1, ArrowUp: items.length - 1 }[event.key];
  if (at >= 0 && move !== undefined) select(field, items[(at + move) % items.length]);
  else if (at >= 0 && ["Enter", "Tab"].includes(event.key)) complete(field, items[at]);
  else if (at >= 0 && event.key === "Escape") select(field, undefined);
  else if (event.key === "Enter" && !event.shiftKey) field.form?.requestSubmit();
  else return;
  event.preventDefault();
  event.stopPropagation();
}, true);

// Before the click, which would take the focus from the field.
document.addEventListener("pointerdown", (event) => {
  const [item, field] = [around(event, "#mentions li"), all("#dispatch textarea")[0]];
  if (!item || !(field instanceof HTMLTextAreaElement)) return;
  event.preventDefault();
  complete(field, item);
});

// One dialog serves every card.
document.addEventListener("click", (event) => {
  const button = around(event, "[data-delete]");
  if (!button) return;
  byId("deletion", HTMLElement)?.setAttribute("data-command", button.dataset.delete ?? "");
  byId("doomed", HTMLElement)?.replaceChildren(button.closest("li")?.ariaLabel ?? "");
});

document.addEventListener("change", async ({ target }) => {
  if (!(target instanceof HTMLInputElement) || target.id !== "import" || !target.files?.length) return;
  const json = await target.files[0].text();
  target.value = "";
  dispatch({ fleet: { template: { import: { json } } } }).then(({ data }) => toast(data.message), toast);
});
