import assert from "node:assert/strict";
import fs from "node:fs";

import { closeBrowserAtTheEnd, open, press, scenario, sees } from "./rig.js";

closeBrowserAtTheEnd();

const files = { "identity/agenda.md": "## Errands\n- paused: true\nTidy up.\n" };

async function manage(page, name) {
  const link = page.getByRole("link", { name });
  if (!(await link.isVisible())) await page.getByRole("heading", { name: "Manage" }).click();
  await link.click();
}

async function addPerson(page, name, role) {
  await manage(page, "People, keys and audit");
  await page.getByRole("textbox", { name: "Name" }).fill(name);
  await page.getByLabel("Role", { exact: true }).selectOption(role);
  await press(page, "Add person");
  await sees(page.locator("#issued"), `The password of ${name}`);
  return page.locator(".secret").innerText();
}

async function signIn(page, name, password) {
  await page.getByRole("textbox", { name: "Name" }).fill(name);
  await page.getByLabel("Password", { exact: true }).fill(password);
  await press(page, "Sign in");
}

scenario("a viewer signs in, sees no control, and is sent out when removed", { files }, async (page, rig) => {
  const password = await addPerson(page, "vera", "viewer");
  const hers = await page.context().browser().newPage({ viewport: page.viewportSize() });
  hers.setDefaultTimeout(60_000);
  await hers.goto(rig.url);
  await signIn(hers, "vera", "not the password");
  await sees(hers.getByRole("alert"), "do not go together");
  await signIn(hers, "vera", password);
  await hers.locator(".welcome").waitFor();
  assert.equal(await hers.locator("main :is(button, textarea):visible").count(), 0);
  await open(hers, "Agendas");
  await sees(hers.locator("#agendas"), "Errands");
  assert.equal(await hers.locator("main :is(button, .button):visible").count(), 0);

  await press(page, "Remove");
  await page.getByRole("dialog").getByRole("button", { name: "Remove" }).click();
  await hers.waitForURL("**/signin");
  await hers.close();
});

scenario("an operator runs agendas, edits no identity, and changes their password", { files, expected: /401/ }, async (page) => {
  const password = await addPerson(page, "olga", "operator");
  await press(page, "Sign out");
  await signIn(page, "olga", password);
  await open(page, "Agendas");
  await press(page, "Resume");
  await page.getByRole("link", { name: "Errands" }).first().waitFor();
  await page.getByRole("navigation", { name: "Identity" }).getByRole("link", { name: "base" }).click();
  assert.equal(await page.locator("#source").isEditable(), false);
  assert.equal(await page.getByRole("button", { name: "Save", exact: true }).count(), 0);

  await press(page, "Your account");
  await page.getByLabel("Present password").fill(password);
  await page.getByLabel("New password").fill("a password of my own");
  await press(page, "Change password");
  await page.waitForURL("**/signin");
  await signIn(page, "olga", "a password of my own");
  await page.locator("#message").waitFor();
});

scenario("a key is shown once, revoked, and found in the audit log and its export", {}, async (page) => {
  await manage(page, "People, keys and audit");
  await page.getByRole("link", { name: "Keys", exact: true }).click();
  await page.getByLabel("Purpose").fill("the wall display");
  await press(page, "Create key");
  await sees(page.locator(".secret"), "mck_");
  await press(page, "Revoke");
  await page.getByRole("dialog").getByRole("button", { name: "Revoke" }).click();
  await sees(page.locator("#keys"), "revoked");
  await page.getByRole("link", { name: "Audit log" }).click();
  await sees(page.locator("#audit"), "sign_in");
  await page.getByLabel("Action").fill("key");
  await page.locator("#audit").getByText("sign_in").waitFor({ state: "detached" });
  const [download] = await Promise.all([page.waitForEvent("download"), page.getByRole("link", { name: "Export CSV" }).click()]);
  assert.match(fs.readFileSync(await download.path(), "utf8"), /^.*\r\n.*key\.revoke.*\r\n.*the wall display.*\r\n$/);
});

const manifest = "name: weather\nvariables: { KEY: { secret: true, pattern: ^wk_ } }\ninstall: ['echo $KEY > made']\n";
const plugin = { files: { "weather/plugin.yaml": manifest }, expected: /409/ };

scenario("a plugin's steps are shown before they run", plugin, async (page, rig) => {
  await manage(page, "Plugins");
  await page.getByLabel("Repository").fill(rig.path("weather"));
  await press(page, "Review");
  await sees(page.locator("#plan"), "echo $KEY > made");
  await page.locator("[name=KEY]").fill("wrong");
  await press(page, "Approve and install");
  await sees(page.getByRole("alert"), "does not match");
  assert.equal(rig.read("data/plugins/weather/made"), null);
  await page.locator("[name=KEY]").fill("wk_1");
  await press(page, "Approve and install");
  await press(page, "Disable");
  await sees(page.locator("#plugins"), "disabled");
  assert.equal(rig.read("data/plugins/weather/made"), "wk_1\n");
});
