/** Links and filters replace only the centre column, so the sides and the event stream stay as they are. */

import { AGENT, agentOf, all, around, byId, fragment, here, toast } from "./dom.js";
import { catchUp, refresh } from "./regions.js";

const FILTER_MS = 150;

/** The address of what the centre column shows. */
let shown = location.pathname + location.search;
let visits = 0;

function markCurrent() {
  const page = location.pathname.slice(AGENT.length).replace(/(?<=.)\/.*/, "") || "/";
  for (const link of all(".top a, .side a").filter((link) => link instanceof HTMLAnchorElement)) {
    const sections = link.dataset.section?.split(" ");
    const current = sections ? sections.includes(page) : link.search && link.search === location.search;
    link.ariaCurrent = current ? "page" : null;
  }
}

/** Whoever holds unsaved work may object. */
function mayLeave() {
  return document.dispatchEvent(new Event("leaving", { cancelable: true }));
}

/**
 * @param {string} address
 * @param {boolean} isNew False if the browser's history has it already.
 */
async function show(address, isNew) {
  const [url, visit] = [new URL(here(address), location.href), ++visits];
  // Another agent has other sides, and another event stream.
  if (agentOf(url.pathname) !== AGENT) return location.assign(url);
  const main = (await fragment(url.href)).getElementById("main");
  if (!main || visit !== visits) return;
  if (isNew && url.href !== location.href) history.pushState(null, "", url);
  shown = url.pathname + url.search;
  document.title = main.dataset.title ?? "";
  all(":popover-open").forEach((drawer) => drawer.hidePopover());
  byId("main", HTMLElement)?.replaceWith(main);
  main.focus();
  arrive();
  // What happened while the page was on its way found no region to mark.
  if (main.querySelector("#turns, #run")) refresh("step");
}

/** @param {string} address */
export async function go(address) {
  if (mayLeave()) await show(address, true).catch(toast);
}

/**
 * Changes the address and the page's regions, and keeps the rest of the page.
 * @param {string} address
 */
function stay(address) {
  history.replaceState(null, "", address);
  shown = location.pathname + location.search;
  all("main [data-on]").forEach((region) => (region.dataset.stale = ""));
  catchUp();
}

export function arrive() {
  document.getElementById(location.hash.slice(1))?.scrollIntoView({ block: "center" });
  markCurrent();
  document.dispatchEvent(new Event("arrived"));
  catchUp();
}

/** @param {HTMLFormElement} form */
function addressOf(form) {
  const fields = [...new FormData(form)].map(([name, value]) => [name, String(value)]);
  return `${form.getAttribute("action")}?${new URLSearchParams(fields)}`;
}

document.addEventListener("rendered", markCurrent);

document.addEventListener("click", (event) => {
  const link = around(event, "a[href]:not(.skip, [download])");
  if (!(link instanceof HTMLAnchorElement) || event.defaultPrevented) return;
  if (link.origin !== location.origin) return void Object.assign(link, { target: "_blank", rel: "noreferrer" });
  if (event.ctrlKey || event.metaKey || event.shiftKey || event.altKey) return;
  event.preventDefault();
  if ("stay" in link.dataset) stay(link.href);
  else go(link.href);
});

document.addEventListener("submit", (event) => {
  const form = around(event, "form[action]:not([method])");
  if (!(form instanceof HTMLFormElement)) return;
  event.preventDefault();
  if ("live" in form.dataset) stay(addressOf(form));
  else go(addressOf(form));
});

let typing = 0;
document.addEventListener("input", (event) => {
  const form = around(event, "form[data-live]");
  if (!(form instanceof HTMLFormElement)) return;
  clearTimeout(typing);
  typing = setTimeout(() => form.isConnected && stay(addressOf(form)), FILTER_MS);
});

addEventListener("popstate", () => {
  if (location.pathname + location.search === shown) return;
  if (mayLeave()) show(location.href, false).catch(toast);
  else history.pushState(null, "", shown);
});
