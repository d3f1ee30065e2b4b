/** The editor of identity files and workflows: line numbers, checking, saving, and care for what is not saved yet. */

import { around, byId, fragment, merged, toast } from "./dom.js";
import { morph } from "./morph.js";
import { go } from "./navigate.js";
import { refresh } from "./regions.js";

const editor = () => byId("editor", HTMLFormElement);
const source = () => byId("source", HTMLTextAreaElement);

/** The text as it was last loaded or saved. */
let saved = "";

function isUnsaved() {
  return (source()?.value ?? saved) !== saved;
}

function redraw() {
  const [box, gutter] = [source(), byId("gutter", HTMLElement)];
  if (!box || !gutter) return;
  const lines = box.value.split("\n").length;
  if (gutter.dataset.lines !== String(lines)) {
    gutter.dataset.lines = String(lines);
    gutter.textContent = Array.from({ length: lines }, (_, index) => index + 1).join("\n");
  }
  gutter.scrollTop = box.scrollTop;
  editor()?.classList.toggle("changed", isUnsaved());
}

/** @param {string} hash As in `#L12`. */
function selectLine(hash) {
  const [box, number] = [source(), Number(hash.slice(2))];
  if (!box || !(number > 0)) return;
  const lines = box.value.split("\n");
  const start = lines.slice(0, number - 1).reduce((at, line) => at + line.length + 1, 0);
  box.setSelectionRange(start, start + (lines[number - 1]?.length ?? 0));
  box.focus();
  box.scrollTop = (number - 4) * parseFloat(getComputedStyle(box).lineHeight);
}

/** @param {string} [over] The version on disk to save over, if not the one that was loaded. */
async function save(over) {
  const [form, text] = [editor(), source()?.value ?? ""];
  if (!form || form.ariaDisabled) return;
  form.ariaDisabled = "true";
  try {
    const verdict = await fragment(form.dataset.save ?? "/panel/save", { file: form.dataset.file, text, version: over ?? form.dataset.version });
    const version = verdict.firstElementChild?.getAttribute("data-saved");
    if (version && form.isConnected) [form.dataset.version, saved] = [version, text];
    form.querySelector("#verdict")?.replaceChildren(verdict);
    redraw();
    refresh("tick");
  } catch (error) {
    toast(error);
  } finally {
    form.ariaDisabled = null;
  }
}

const validate = merged(async () => {
  const form = editor();
  if (!form?.dataset.validate) return;
  const checked = await fragment(form.dataset.validate, { file: form.dataset.file, text: source()?.value }).catch(toast);
  const [old, fresh] = [form.querySelector("#outline"), checked?.getElementById("outline")];
  if (!old || !fresh) return;
  // Half a line is seldom a graph, so the last one stays in view meanwhile.
  const last = fresh.querySelector("#diagram") ? null : old.querySelector("#diagram");
  last?.classList.add("outdated");
  if (last) fresh.prepend(last.cloneNode(true));
  morph(old, fresh);
}, 200);

document.addEventListener("arrived", () => {
  saved = source()?.defaultValue ?? "";
  redraw();
  selectLine(location.hash);
});

document.addEventListener("input", (event) => {
  if (event.target !== source()) return;
  redraw();
  // What the last save said is about another text now, and the check has taken its place.
  if (editor()?.dataset.validate) editor()?.querySelector("#verdict")?.replaceChildren();
  validate();
});
document.addEventListener("scroll", (event) => event.target === source() && redraw(), true);

document.addEventListener("submit", (event) => {
  if (event.target !== editor()) return;
  event.preventDefault();
  save();
});

document.addEventListener("keydown", (event) => {
  if (!editor() || event.key !== "s" || !(event.ctrlKey || event.metaKey)) return;
  event.preventDefault();
  save();
});

// While capturing, so that a link to a line of this very file is not followed away from the edit.
document.addEventListener(
  "click",
  (event) => {
    const [link, overwrite] = [around(event, "a[href*='#L']"), around(event, "[data-overwrite]")];
    if (link instanceof HTMLAnchorElement && new URLSearchParams(link.search).get("file") === editor()?.dataset.file) {
      event.preventDefault();
      selectLine(link.hash);
    }
    if (overwrite) save(overwrite.dataset.overwrite);
    if (around(event, "[data-discard]")) {
      saved = source()?.value ?? "";
      go(location.href);
    }
  },
  true,
);

document.addEventListener("leaving", (event) => {
  if (isUnsaved() && !confirm("Leave without saving your edit?")) event.preventDefault();
});

addEventListener("beforeunload", (event) => isUnsaved() && event.preventDefault());
