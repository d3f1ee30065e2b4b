/** The daemon's event stream. It is all that an open dashboard listens to: nothing polls. */

import { here, request } from "./dom.js";
import { refresh } from "./regions.js";

const NAMES = ["tick", "run_started", "step", "run_waiting", "run_finished", "approval", "message", "problem", "progress", "fleet"];
/** A browser gives one site six connections, so tabs that nobody looks at give theirs back. */
const HIDDEN_MS = 5_000;
const RETRY_MS = 2_000;

/** @typedef {{ run: number, request: number, text: string }} Token */

let last = document.body.dataset.lastEvent ?? "";
/** @type {EventSource | undefined} */
let stream;
let timer = 0;

/** @param {boolean} lost */
function showOffline(lost) {
  document.getElementById("offline")?.toggleAttribute("hidden", !lost);
}

function hangUp() {
  stream?.close();
  stream = undefined;
}

/** @param {(token: Token) => void} onToken */
export function listen(onToken) {
  let dropped = false;

  function connect() {
    const source = (stream = new EventSource(here(`/api/events?after=${last}`)));
    for (const name of [...NAMES, "token", "reset"]) {
      source.addEventListener(name, (event) => {
        last = event.lastEventId;
        if (name === "token") onToken(JSON.parse(event.data));
        else refresh(name === "reset" ? undefined : name);
      });
    }
    source.onopen = () => {
      showOffline(false);
      // A region whose loading failed meanwhile has used up its event.
      if (dropped) refresh();
      dropped = false;
    };
    source.onerror = () => {
      // A stream does not say why it was refused. If the session is over, this request finds out.
      if (source.readyState === EventSource.CLOSED) request("/panel/pulse").catch(() => {});
      dropped = true;
      showOffline(true);
      hangUp();
      plan(RETRY_MS);
    };
  }

  /** @param {number} delay */
  function plan(delay) {
    clearTimeout(timer);
    if (document.hidden) timer = setTimeout(hangUp, HIDDEN_MS);
    else if (!stream) timer = setTimeout(connect, delay);
  }

  document.addEventListener("visibilitychange", () => plan(0));
  plan(0);
}
