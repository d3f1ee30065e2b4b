/** Small helpers for elements and requests. */

/** What only a hub has, and what names its agent already. */
const SETTLED = /^\/(agents|audit|fleet|keys|people|signin|signout|static)\b/;

/** @param {string} path */
export function agentOf(path) {
  return /^\/agents\/[^/]+/.exec(path)?.[0] ?? "";
}

/** `/agents/NAME` on the pages of one of a hub's agents, and otherwise empty. */
export const AGENT = agentOf(location.pathname);

/**
 * The server writes addresses as if its agent were the only one.
 * @param {string} address
 */
export function here(address) {
  return /^\/(?!\/)/.test(address) && !SETTLED.test(address) ? AGENT + address : address;
}

/**
 * Points what the server rendered at this page's agent.
 * @param {ParentNode} rendered
 */
export function adopt(rendered) {
  for (const name of AGENT ? ["href", "action"] : []) {
    all(`[${name}]`, rendered).forEach((element) => element.setAttribute(name, here(element.getAttribute(name) ?? "")));
  }
}

/**
 * The nearest element around an event's target that matches.
 * @param {Event} event
 * @param {string} selector
 */
export function around(event, selector) {
  const found = event.target instanceof Element ? event.target.closest(selector) : null;
  return found instanceof HTMLElement ? found : null;
}

/**
 * @template {HTMLElement} T
 * @param {string} id
 * @param {new () => T} kind
 */
export function byId(id, kind) {
  const found = document.getElementById(id);
  return found instanceof kind ? found : null;
}

/**
 * @param {string} selector
 * @param {ParentNode} within
 */
export function all(selector, within = document) {
  return [...within.querySelectorAll(selector)].filter((found) => found instanceof HTMLElement);
}

/**
 * A GET, or a POST of text, JSON or a file. Leaves for the sign-in page if the session is over.
 * @param {string} url
 * @param {string | object} [content]
 */
export async function request(url, content) {
  const body = typeof content === "object" && !(content instanceof Blob) ? JSON.stringify(content) : content;
  const type = content instanceof Blob ? content.type : body === content ? "text/plain" : "application/json";
  const headers = { "x-partial": "1", "content-type": type };
  const response = await fetch(here(url), { method: body === undefined ? "GET" : "POST", headers, body }).catch(() => {
    throw new Error("The agent cannot be reached.");
  });
  if (response.status === 401) location.assign("/signin");
  return response;
}

/**
 * The reason that the server gave for a refusal.
 * @param {Response} response
 */
export async function refusal(response) {
  const isJson = response.headers.get("content-type")?.includes("json");
  return new Error(isJson ? (await response.json()).error : (await response.text()) || response.statusText);
}

/**
 * What the server rendered, ready to be put into the page.
 * @param {string} url
 * @param {string | object} [content]
 */
export async function fragment(url, content) {
  const response = await request(url, content);
  if (!response.headers.get("content-type")?.includes("html")) throw await refusal(response);
  const template = document.createElement("template");
  template.innerHTML = await response.text();
  adopt(template.content);
  return template.content;
}

/** @param {unknown} news A text, or an error, which stays longer. */
export function toast(news) {
  const note = document.createElement("p");
  const failed = news instanceof Error;
  note.className = failed ? "toast failed" : "toast";
  note.textContent = failed ? news.message : String(news);
  note.addEventListener("click", () => note.remove());
  document.getElementById("toasts")?.append(note);
  setTimeout(() => note.remove(), failed ? 12_000 : 4_000);
}

/**
 * Calls that come while `work` runs, or within `pause` ms after it, are merged into one more.
 * @param {() => Promise<unknown>} work
 * @param {number} pause
 */
export function merged(work, pause) {
  let [busy, wanted] = [false, false];
  return async () => {
    wanted = true;
    if (busy) return;
    busy = true;
    try {
      while (wanted) {
        wanted = false;
        await work();
        await new Promise((resume) => setTimeout(resume, pause));
      }
    } finally {
      busy = false;
    }
  };
}
