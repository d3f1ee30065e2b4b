/** A button or a form with `data-command` sends that command. A form's fields fill in the command's own. */

import { all, around, byId, refusal, request, toast } from "./dom.js";
import { go } from "./navigate.js";
import { refresh } from "./regions.js";

/** @typedef {{ kind: string, data: any }} Answer What `POST /api/command` answers. */

/**
 * @param {object} command
 * @returns {Promise<Answer>}
 */
export async function dispatch(command) {
  const response = await request("/api/command", command);
  if (!response.ok) throw await refusal(response);
  return response.json();
}

/**
 * Tells what came of a command, and returns the page that shows it, if there is one.
 * @param {Answer} answer
 */
function report({ kind, data }) {
  if (kind === "transcript") return `/?chat=${data.id}`;
  if (kind === "flow") return `/flow?id=${data.run}`;
  if (kind === "fleet") return `/fleet/task?id=${data.data.id}`;
  if (kind === "ran") return `/run?id=${data.id}`;
  if (kind === "answered" && !["done", "quiet"].includes(data.outcome)) throw new Error(data.summary);
  const unwell = kind === "checkups" && data[0]?.checkup?.failed[0];
  if (unwell) throw new Error(unwell);
  toast(data.message ?? data.summary ?? data.pause ?? "Done.");
  return undefined;
}

/**
 * @param {HTMLElement} control
 * @param {Record<string, unknown>} fields
 */
async function act(control, fields) {
  if (control.ariaDisabled) return;
  const page = location.href;
  const command = JSON.parse(control.dataset.command ?? "", (name, value) => (Object.hasOwn(fields, name) ? fields[name] : value));
  control.ariaDisabled = "true";
  try {
    const next = report(await dispatch(command)) ?? control.dataset.then;
    control.closest("dialog")?.close();
    if (next && page === location.href) await go(next);
  } catch (error) {
    const dialog = byId(control.dataset.else ?? "", HTMLDialogElement);
    if (dialog && error instanceof Error) all("[data-why]", dialog).forEach((why) => (why.textContent = error.message));
    if (dialog) dialog.showModal();
    else toast(error);
  } finally {
    control.ariaDisabled = null;
    refresh();
  }
}

document.addEventListener("click", (event) => {
  const button = around(event, "button[data-command]");
  if (button) act(button, {});
  byId(around(event, "[data-dialog]")?.dataset.dialog ?? "", HTMLDialogElement)?.showModal();
  around(event, "[data-close]")?.closest("dialog")?.close();
});

document.addEventListener("submit", (event) => {
  const form = around(event, "form[data-command]");
  if (!(form instanceof HTMLFormElement)) return;
  event.preventDefault();
  const fields = [...new FormData(form)];
  // Fields called `set.NAME` make up the list `set`. One that is left empty keeps its default.
  const set = fields.filter(([name, value]) => name.startsWith("set.") && value).map(([name, value]) => [name.slice(4), value]);
  act(form, { ...Object.fromEntries(fields), ...(set.length > 0 && { set }) });
});
