import assert from "node:assert/strict";

import { call, closeBrowserAtTheEnd, held, press, scenario, sees } from "./rig.js";

closeBrowserAtTheEnd();

const FILE = "WORKSPACE/WORKING/TOOLS/workflows/note.yaml";
const NOTE = `inputs: { tone: dry }
steps:
  draft: { prompt: "Draft {{ input }}, {{ tone }}", next: [check] }
  check: { prompt: "Check {{ draft.output }}", next: [count] }
  count: { tool: shell, args: { command: "echo counted" } }
`;

scenario("a workflow's graph follows its run, and shows each step's input, output and cost", { files: { [FILE]: NOTE } }, async (page, rig) => {
  const [checked, release] = held();
  rig.script = ({ messages }) => (messages.at(-1).content.includes("Message: Draft") ? "<b>Otters</b> swim." : checked);
  const box = (name, state) => page.locator(`#diagram [data-state=${state}]`).filter({ hasText: name });
  await page.getByRole("link", { name: "Workflows" }).click();
  await page.getByLabel("Input for note").fill("otters");
  await page.getByLabel("tone").fill("warm");
  await press(page, "Run");
  await box("check", "running").waitFor();
  await box("draft", "done").click();
  await sees(page.locator("#told-0 pre"), "Draft otters, warm");
  await sees(page.locator("#told-0 pre"), "<b>Otters</b> swim.");
  await sees(page.locator("#told-0"), /[1-9][\d,]* tokens/);
  release(call("finish", { status: "done", summary: "Fine." }));
  await box("count", "waiting").waitFor();
  await sees(page.locator(".request"), "echo counted");
  await press(page, "Stop");
  await box("count", "cancelled").waitFor();
});

scenario("the editor names a fault as I type, and saves a broken workflow only as a draft", {}, async (page, rig) => {
  await page.getByRole("link", { name: "Workflows" }).click();
  await page.getByLabel("Name of a new workflow").fill("note");
  await press(page, "New workflow");
  const [editor, broken] = [page.getByLabel("note.yaml"), NOTE.replace("[count]", "[cuont]")];
  await editor.fill(broken);
  await sees(page.locator("#faults"), 'Did you mean "count"?');
  await page.locator("#diagram.outdated").waitFor();
  await page.locator("#faults").getByText("note.yaml:4").click();
  assert.match(await editor.evaluate((box) => box.value.slice(box.selectionStart, box.selectionEnd)), /^ {2}check:/);
  await press(page, "Save");
  await sees(page.locator("#verdict"), "Not saved");
  assert.equal(rig.read(FILE), null);

  await editor.fill(`status: draft\n${broken}`);
  await press(page, "Save");
  await sees(page.locator("#verdict"), "Still to mend");
  await editor.fill(NOTE);
  await sees(page.locator("#faults"), "No faults in its 3 steps");
  rig.write(FILE, "steps: { other: Edited in vim. }\n");
  await press(page, "Save");
  await press(page, "Save over it");
  await page.locator("#verdict [data-saved]").waitFor();
  assert.equal(rig.read(FILE), NOTE);
});
