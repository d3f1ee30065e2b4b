/** A form with `data-post` sends its fields there, and shows the answer in the element that `data-into` names. */

import { around, byId, fragment } from "./dom.js";
import { refresh } from "./regions.js";

/** @param {unknown} error */
function notice(error) {
  const note = Object.assign(document.createElement("p"), { className: "notice lines refusal", role: "alert" });
  note.dataset.state = "failed";
  note.textContent = error instanceof Error ? error.message : String(error);
  return note;
}

document.addEventListener("submit", async (event) => {
  const form = around(event, "form[data-post]");
  if (!(form instanceof HTMLFormElement)) return;
  event.preventDefault();
  const place = byId(form.dataset.into ?? "", HTMLElement);
  if (form.ariaDisabled || !place) return;
  form.ariaDisabled = "true";
  place.querySelector(".refusal")?.remove();
  try {
    place.replaceChildren(await fragment(form.dataset.post ?? "", Object.fromEntries(new FormData(form))));
    if ("reset" in form.dataset) form.reset();
  } catch (error) {
    // A form that is itself the answer stays, with what was typed into it.
    if (place.contains(form)) form.append(notice(error));
    else place.replaceChildren(notice(error));
  } finally {
    form.ariaDisabled = null;
    refresh();
  }
});
