/** What the browser tests stand on: the real daemon in a scratch home, a scripted model, and Chromium. */

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import fs from "node:fs";
import http from "node:http";
import net from "node:net";
import os from "node:os";
import path from "node:path";
import { json } from "node:stream/consumers";
import { after, test } from "node:test";

import { chromium } from "playwright-core";

const PROGRAM = process.env.MANTISCLAW_BIN ?? path.join(import.meta.dirname, "../../target/debug/mantisclaw");
const TOKEN = "the-token-of-the-browser-tests";
const QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"];

export const call = (name, args) => ({ name, args });

/** A script that gives these replies in turn within each run. A reply is a text, a call, or several texts to stream. */
export function steps(...replies) {
  return ({ messages }) => {
    const asked = messages.findLastIndex((message) => message.role === "user");
    return replies[Math.min(messages.slice(asked).filter((message) => message.role === "assistant").length, replies.length - 1)];
  };
}

export function launch(args = []) {
  const folders = (process.env.PATH ?? "").split(path.delimiter);
  const names = ["chromium", "chromium-browser", "google-chrome"];
  const executablePath = names.flatMap((name) => folders.map((folder) => path.join(folder, name))).find(fs.existsSync);
  assert(executablePath, "these tests need chromium on PATH");
  return chromium.launch({ executablePath, args: [...QUIET, ...args] });
}

async function listening(server) {
  await once(server.listen(0, "127.0.0.1"), "listening");
  return server.address().port;
}

async function answer(script, request, response) {
  if (request.method === "GET") return response.end(JSON.stringify({ data: [{ id: "scripted" }, { id: "other" }] }));
  const asked = await json(request);
  const reply = asked.tools ? script(asked) : "Noted.";
  if (typeof reply === "number") return response.writeHead(reply).end();
  const send = (delta, finish_reason = null, rest = {}) =>
    response.write(`data: ${JSON.stringify({ choices: [{ index: 0, delta, finish_reason }], ...rest })}\n\n`);
  response.writeHead(200, { "content-type": "text/event-stream" });
  // A part may be a promise, which holds back the rest.
  for await (const part of [reply].flat()) {
    const asCall = { index: 0, id: `call-${asked.messages.length}`, function: { name: part.name, arguments: JSON.stringify(part.args) } };
    send(typeof part === "string" ? { content: part } : part.name ? { tool_calls: [asCall] } : part);
  }
  send({}, "stop", { usage: { prompt_tokens: Math.round(JSON.stringify(asked).length / 4), completion_tokens: 40 } });
  response.end("data: [DONE]\n\n");
}

export class Rig {
  script = steps("Hello.");
  /** What the model was asked. */
  asked = [];
  #home = fs.mkdtempSync(path.join(os.tmpdir(), "mantisclaw-"));
  #model = http.createServer((...both) => answer((asked) => (this.asked.push(asked), this.script(asked)), ...both));
  #sockets = new Set();
  /** Stands between the browser and the daemon, so that a test can cut the line. */
  #relay = net.createServer((near) => {
    const far = net.connect(this.#port, "127.0.0.1");
    for (const [from, to] of [[near, far], [far, near]]) {
      this.#sockets.add(from.on("error", () => {}).on("close", () => to.destroy()));
      from.pipe(to);
    }
  });
  #port;
  #daemon;

  async start(files = {}, variables = {}) {
    const base_url = `http://127.0.0.1:${await listening(this.#model)}/v1`;
    const settings = {
      runtime: { heartbeat_interval: "300ms", settle: "20ms", identity_settle: "20ms", timezone: "UTC", max_retries: 0 },
      llm: { backend: "compatible", model: "scripted", base_url, context_window: 32768, planner: "tools" },
      memory: { embeddings: "off" },
    };
    const all = { "config/default.yaml": JSON.stringify(settings), "identity/agenda.md": "# Agenda\n", ...files };
    Object.entries(all).forEach(([name, text]) => this.write(name, text));
    const env = { ...variables, PATH: process.env.PATH, HOME: this.#home, MANTISCLAW_API_KEY: TOKEN };
    this.#daemon = spawn(PROGRAM, ["--home", this.#home, "run", "--port", "0"], { env, stdio: ["ignore", "ignore", "pipe"] });
    this.#port = await new Promise((found, failed) => {
      let log = "";
      this.#daemon.on("error", failed).on("exit", () => failed(new Error(log)));
      this.#daemon.stderr.on("data", (more) => {
        const port = /listening on http:\S+:(\d+)\D/.exec((log += more))?.[1];
        if (port) found(Number(port));
      });
    });
    this.url = `http://127.0.0.1:${await listening(this.#relay)}`;
  }

  path(name) {
    return path.join(this.#home, name);
  }

  write(name, text) {
    fs.mkdirSync(path.dirname(this.path(name)), { recursive: true });
    fs.writeFileSync(this.path(name), text);
  }

  /** Null if there is no such file. */
  read(name) {
    return fs.existsSync(this.path(name)) ? fs.readFileSync(this.path(name), "utf8") : null;
  }

  cutTheLine() {
    this.#sockets.forEach((socket) => socket.destroy());
  }

  async signIn(page) {
    await page.goto(this.url);
    await page.getByLabel("Token").fill(TOKEN);
    await page.getByRole("button", { name: "Sign in" }).click();
    await page.locator("#message:focus").waitFor();
  }

  async stop() {
    this.cutTheLine();
    this.#relay.close();
    this.#model.close().closeAllConnections();
    if (this.#daemon?.kill("SIGKILL")) await once(this.#daemon, "exit");
    fs.rmSync(this.#home, { recursive: true, force: true });
  }
}

let browser;

/**
 * A test with a signed-in page. It fails on any error in the console that `expected` does not match (a breach of the
 * content policy is one), on any dialog that it did not wait for, and on any request to another site. A file's
 * scenarios share one Chromium, with the `args` of the first.
 */
export function scenario(name, { files, variables, args, viewport = { width: 1440, height: 900 }, expected }, body) {
  test(name, async (t) => {
    const [rig, faults] = [new Rig(), []];
    const page = await (await (browser ??= launch(args))).newPage({ viewport });
    t.after(() => page.close().then(() => rig.stop()));
    // The limit only keeps a broken test from hanging.
    page.setDefaultTimeout(60_000);
    page.on("pageerror", (error) => faults.push(error.message));
    page.on("console", (line) => {
      const fault = `${line.text()} at ${line.location().url}`;
      if (line.type() === "error" && !expected?.test(fault)) faults.push(fault);
    });
    page.on("request", (request) => request.url().startsWith(rig.url) || faults.push(request.url()));
    page.on("dialog", (dialog) => dialog.type() === "alert" && dialog.dismiss(faults.push(dialog.message())));
    await rig.start(files, variables);
    await rig.signIn(page);
    await body(page, rig);
    assert.deepEqual(faults, []);
  });
}

export function closeBrowserAtTheEnd() {
  after(async () => (await browser)?.close());
}

/** A promise for a script to wait on, and the way to let it go on with a text. */
export function held() {
  let release;
  return [new Promise((resolve) => (release = resolve)), release];
}

export async function say(page, text) {
  await page.getByLabel("Message", { exact: true }).fill(text);
  await page.keyboard.press("Enter");
}

export const open = (page, name) => page.getByRole("navigation", { name: "Pages" }).getByRole("link", { name }).click();
export const press = (page, name) => page.getByRole("button", { name, exact: true }).click();
export const sees = (within, text) => within.getByText(text).filter({ visible: true }).first().waitFor();
