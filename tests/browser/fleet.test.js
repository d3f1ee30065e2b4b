import assert from "node:assert/strict";

import { closeBrowserAtTheEnd, held, open, press, say, scenario, sees } from "./rig.js";

closeBrowserAtTheEnd();

const files = {
  "agents/ann/identity/base.md": "name: ann\n\nYour colour is red.\n",
  "agents/bob/identity/base.md": "name: bob\n\nYour colour is blue.\n",
};
const colour = ({ messages }) => /Your colour is (\w+)/.exec(messages[0].content)?.[1] ?? "none";
const tab = (page, name) => page.getByRole("navigation", { name: "Fleet" }).getByRole("link", { name }).click();

scenario("a task goes to the agents that are mentioned, and their answers come in live", { files }, async (page, rig) => {
  const [late, release] = held();
  rig.script = (asked) => (colour(asked) === "red" ? "It is red." : late);
  await open(page, "Fleet");
  const field = page.getByLabel("Task", { exact: true });
  await field.pressSequentially("@an");
  await page.getByRole("option", { name: "ann" }).waitFor();
  await field.press("Enter");
  await field.pressSequentially("@");
  await field.press("ArrowDown");
  await field.press("Tab");
  await field.pressSequentially("Name your <b>colour");
  assert.equal(await field.inputValue(), "@ann @bob Name your <b>colour");
  await field.press("Enter");

  await sees(page.locator("#answer-ann"), "It is red.");
  await sees(page.locator("#answer-bob"), "running");
  await sees(page.locator("#task"), "Name your <b>colour");
  release("It is blue.");
  await sees(page.locator("#summary"), "Noted.");
  await page.locator("#answer-bob").getByRole("link").click();
  await sees(page.locator("#brand"), "bob");
  await sees(page.locator("#main"), "It is blue.");
});

scenario("a mistyped name keeps the text, and a task can be cancelled", { files, expected: /400/ }, async (page, rig) => {
  rig.script = () => held()[0];
  await open(page, "Fleet");
  const field = page.getByLabel("Task", { exact: true });
  await field.fill("@anm Work");
  await field.press("Enter");
  await sees(page, 'Did you mean "ann"');
  assert.equal(await field.inputValue(), "@anm Work");
  await field.fill("@ann Work");
  await field.press("Enter");
  await sees(page.locator("#answer-ann"), "run 1");
  await press(page, "Cancel");
  await sees(page.locator("#answer-ann"), "cancelled");
});

scenario("each agent has the same pages, and they stay with it", { files }, async (page, rig) => {
  rig.script = colour;
  await open(page, "Fleet");
  await page.locator("#member-bob").getByRole("link", { name: "bob" }).click();
  await page.locator("#message:focus").waitFor();
  await say(page, "Your colour?");
  await sees(page.locator("#turns"), "blue");
  await open(page, "Runs");
  await sees(page.locator("#runs"), "blue");
  assert.equal(await page.locator("#run-1 a").getAttribute("href"), "/agents/bob/run?id=1");
  await open(page, "Fleet");
  await sees(page.locator("#member-bob"), /\d.* tokens, cost/);
  await open(page, "Runs");
  await sees(page.locator("#runs"), "No runs yet");
});

scenario("an agent is spawned from a template, allowed, stopped, deleted and restored", { files }, async (page, rig) => {
  await open(page, "Fleet");
  await tab(page, "Templates");
  const buffer = Buffer.from(JSON.stringify({ name: "poet", prompt: "Rhyme." }));
  await page.locator("#import").setInputFiles({ name: "poet.json", mimeType: "application/json", buffer });
  await page.locator("#template-poet").getByRole("button", { name: "Spawn" }).click();
  await page.getByRole("dialog").getByLabel("Name").fill("cyd");
  await page.keyboard.press("Enter");
  const card = page.locator("#member-cyd");
  await sees(card, "healthy");
  assert.match(rig.read("agents/cyd/identity/base.md"), /Rhyme/);

  await tab(page, "Delegation");
  await page.getByLabel("From").selectOption("ann");
  await page.getByLabel("To", { exact: true }).selectOption("cyd");
  await page.getByLabel("Rights").selectOption("query");
  await press(page, "Allow");
  await sees(page.locator("#permissions"), "may query");

  await tab(page, "Agents");
  await card.getByRole("button", { name: "Stop" }).click();
  await sees(card, "stopped");
  await card.getByRole("button", { name: "Delete" }).click();
  await sees(page.getByRole("dialog"), "Delete cyd?");
  await press(page, "Delete it");
  await page.getByText("Deleted agents").click();
  await press(page, "Restore");
  await card.getByRole("button", { name: "Start" }).click();
  await sees(card, "healthy");
});
