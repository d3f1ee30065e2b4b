import assert from "node:assert/strict";

import { call, closeBrowserAtTheEnd, open, press, scenario, sees, steps } from "./rig.js";

closeBrowserAtTheEnd();

const AGENDA = "identity/agenda.md";
const writes = steps(call("write_file", { path: "a.md", content: "new\n" }), "Written.");

scenario("the feed folds idle ticks and shows a run, which can be undone", {}, async (page, rig) => {
  await sees(page.locator("#feed"), /\d+ idle ticks/);
  assert.equal(await page.locator("#feed li").count(), 1);
  rig.script = writes;
  rig.write(AGENDA, "## Errands\n- [ ] Write a.md\n");
  await sees(page.locator("#feed"), "done · 1/1 steps");
  await sees(page.locator("#tree"), "a.md");
  await page.locator("#feed").getByText("Write a.md").click();
  await sees(page.locator(".diff"), "+new");

  rig.write("WORKSPACE/a.md", "mine\n");
  await press(page, "Undo");
  await sees(page.getByRole("dialog"), "a.md");
  assert.equal(rig.read("WORKSPACE/a.md"), "mine\n");
  await press(page, "Undo anyway");
  await page.locator("#tree").getByText("a.md").waitFor({ state: "detached" });
  assert.equal(rig.read("WORKSPACE/a.md"), null);
});

scenario("a call waits in the inbox until it is allowed", {}, async (page, rig) => {
  const path = "WORKING/TOOLS/skills/tidy.md";
  rig.script = steps(call("write_file", { path, content: "---\nname: tidy\ndescription: Tidies\n---\nTidy up.\n" }), "Saved.");
  await open(page, "Inbox");
  await sees(page, "Nothing needs you");
  rig.write(AGENDA, "## Learn\n- [ ] Keep a skill\n");
  await sees(page.locator(".request"), path);
  await sees(page.locator("#badge"), "1");
  assert.equal(rig.read(`WORKSPACE/${path}`), null);
  await press(page, "Allow once");
  await sees(page.locator("#feed"), "done · 1/1 steps");
  await page.getByRole("heading", { name: "Skills" }).click();
  await sees(page.locator("#skills"), "tidy");
});

const nightly = { [AGENDA]: "## Nightly\n- cron: 0 3 29 2 *\nWrite the note.\n" };

scenario("an agenda can be paused, rehearsed and run", { files: nightly }, async (page, rig) => {
  rig.script = writes;
  await open(page, "Agendas");
  await press(page, "Pause");
  await sees(page.locator(".agenda .tag"), "paused");
  await press(page, "Resume");
  await sees(page.locator(".agenda .tag"), "resting");
  assert.equal(rig.read(AGENDA), nightly[AGENDA]);
  await press(page, "Rehearse");
  await sees(page, "What would change");
  assert.equal(rig.read("WORKSPACE/a.md"), null);
  await page.goBack();
  await press(page, "Run now");
  await sees(page.locator(".receipt"), "created a.md");
});

scenario("an identity edit is checked first, and never written over an edit on disk", { files: nightly }, async (page, rig) => {
  const editor = page.getByLabel("agenda.md");
  await page.getByRole("link", { name: "agenda", exact: true }).click();
  await editor.fill("## Nightly\n- corn: 0 3 29 2 *\nWrite the note.\n");
  await press(page, "Save");
  await page.locator("#verdict").getByText("agenda.md:2").click();
  assert.equal(await editor.evaluate((box) => box.value.slice(box.selectionStart, box.selectionEnd)), "- corn: 0 3 29 2 *");
  assert.equal(rig.read(AGENDA), nightly[AGENDA]);

  const mine = "## Nightly\n- cron: 0 4 29 2 *\nWrite the note.\n";
  await editor.fill(mine);
  rig.write(AGENDA, `${nightly[AGENDA]}Added in vim.\n`);
  await page.keyboard.press("Control+s");
  await sees(page.locator("#verdict"), "-Added in vim.");
  assert.match(rig.read(AGENDA), /vim/);

  page.once("dialog", (question) => question.dismiss());
  await open(page, "Runs");
  await press(page, "Save over it");
  await page.locator("#verdict [data-saved]").waitFor();
  assert.equal(rig.read(AGENDA), mine);
});

scenario("the keyboard reaches the pages and filters the log", {}, async (page) => {
  for (const key of ["Escape", "g", "l"]) await page.keyboard.press(key);
  await sees(page.locator("#log"), "is awake");
  await page.keyboard.type("/listening");
  await page.locator("#log").getByText("is awake").waitFor({ state: "detached" });
  await sees(page.locator("#log"), "listening on");
  assert.equal(await page.evaluate(() => document.activeElement.value), "listening");
});

scenario("memory finds a passage and opens its file", { files: { "WORKSPACE/pets.md": "# Pets\n\nMiso eats salmon.\n" } }, async (page) => {
  await open(page, "Memory");
  await sees(page.locator("#embedding"), "memory reindex");
  await page.getByLabel("Search memory").fill("salmon");
  await page.locator(".hit").getByText("pets.md").click();
  await sees(page.locator("#file"), "Miso eats salmon.");
});

const body = {
  "WORKSPACE/WORKING/PROJECT/_active.yaml": "active_project: shed\n",
  "WORKSPACE/WORKING/PROJECT/shed/project.yaml": "name: Shed\nmilestones:\n  - { name: Pour the base, status: done }\n",
  "WORKSPACE/WORKING/WORKPAPER/closed/2026-05-01-timber.md": "# Timber\n\nLarch it is.\n",
};

scenario("the body shows the project, and closed workpapers on a toggle", { files: body }, async (page) => {
  await sees(page.locator("#project"), "Pour the base");
  await page.getByRole("switch", { name: "Closed" }).click();
  await page.locator("#workpapers").getByText("timber").click();
  await sees(page.locator("#file"), "Larch it is.");
});

scenario("on a phone the sides are drawers, and no page is too wide", { files: { ...nightly, "WORKSPACE/a.md": "a" }, viewport: { width: 360, height: 740 } }, async (page, rig) => {
  await press(page, "Show chats and files");
  await page.locator("#tree").getByText("WORKING").click();
  await page.locator("#tree").getByText("a.md", { exact: true }).click();
  await page.locator("#body").waitFor({ state: "hidden" });
  await page.locator("#file").waitFor();
  for (const address of ["/", "/agendas", "/runs", "/inbox", "/usage", "/identity", "/soul", "/log"]) {
    await page.goto(rig.url + address);
    assert.ok(await page.getByRole("main").evaluate((main) => main.scrollWidth <= 360), address);
  }
});
