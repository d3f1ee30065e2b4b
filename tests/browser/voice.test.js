import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import fs from "node:fs";
import os from "node:os";
import path from "node:path";
import { after } from "node:test";

import { closeBrowserAtTheEnd, press, scenario, sees } from "./rig.js";

closeBrowserAtTheEnd();

// Chromium plays this file as its microphone, over and over: a pause, a question, a pause.
const folder = fs.mkdtempSync(path.join(os.tmpdir(), "mantisclaw-"));
const microphone = path.join(folder, "question.wav");
const question = '<break time="2s"/>What is the weather like today?<break time="3s"/>';
execFileSync("espeak-ng", ["-m", "-v", "en-us", "-s", "150", "-w", microphone, question]);
after(() => fs.rmSync(folder, { recursive: true }));

const options = {
  args: ["--use-fake-ui-for-media-stream", "--use-fake-device-for-media-stream", `--use-file-for-fake-audio-capture=${microphone}`],
  files: { "config/local.yaml": "voice: { language: en, tts: { backend: system } }" },
  // The real Whisper listens, from the cache that the other tests use.
  variables: {
    ...Object.fromEntries(Object.entries(process.env).filter(([name]) => /^(HF_|SSL_CERT_|\w+_PROXY$)/i.test(name))),
    XDG_CACHE_HOME: path.resolve(import.meta.dirname, "../..", process.env.CARGO_TARGET_DIR ?? "target", "tmp"),
  },
};

scenario("a question into the microphone is answered aloud", options, async (page, rig) => {
  page.setDefaultTimeout(180_000);
  rig.script = (asked) => (/Message: .*weather/i.test(asked.messages.at(-1).content) ? "It is **sunny**." : "Pardon?");
  const aloud = (words) => page.waitForResponse((reply) => reply.url().endsWith("/api/tts") && reply.request().postData().includes(words));
  const [greeting, answer] = [aloud("Good "), aloud("It is sunny.")];
  await press(page, "Listen");
  assert.equal((await greeting).headers()["content-type"], "audio/wav");
  await press(page, "Skip");
  await sees(page.locator("#voice"), "Hearing you");
  assert.equal((await answer).status(), 200);
  await sees(page.locator("#voice"), "It is sunny.");
  await press(page, "Listen");
  await sees(page.locator("#voice"), "Press, then just talk");
  await page.locator(".exchange").click();
  await sees(page.locator(".said"), /weather/i);
});

scenario("a browser with a voice of its own speaks as the panel's settings say", { ...options, files: {} }, async (page) => {
  await page.evaluate(() => {
    const voice = (name, localService) => ({ name, localService, lang: navigator.language });
    window.SpeechSynthesisUtterance = class {
      constructor(text) {
        this.text = text;
      }
    };
    speechSynthesis.getVoices = () => [voice("Cloud Male", false), voice("Samantha", true), voice("Daniel", true)];
    speechSynthesis.speak = (said) => (/Mantes/.test(said.text) ? (window.said = [said.voice.name, said.rate]) : said.onend());
  });
  await page.locator("#persona summary").click();
  await page.locator("#persona").getByLabel("Name").fill("Mantes");
  await page.locator("#persona [name=voice_type]").selectOption("male");
  await page.locator("#persona [name=speech_speed]").selectOption("slow");
  await press(page, "Save voice");
  await sees(page.locator("#voice"), "Mantes · male · slow");
  await press(page, "Listen");
  assert.deepEqual(await (await page.waitForFunction(() => window.said)).jsonValue(), ["Daniel", 0.8]);
});

scenario("a microphone that is refused is explained", options, async (page) => {
  await page.evaluate(() => {
    navigator.mediaDevices.getUserMedia = () => Promise.reject(new DOMException("no", "NotAllowedError"));
  });
  await press(page, "Listen");
  await sees(page, "Allow this page the microphone");
  await sees(page.locator("#voice"), "Press, then just talk");
});
