import { closeBrowserAtTheEnd, open, press, scenario, sees } from "./rig.js";

closeBrowserAtTheEnd();

const files = { "agents/ann/identity/base.md": "name: ann\n" };

scenario("a shared key is set, updated and deleted", { files }, async (page) => {
  await open(page, "Fleet");
  await page.getByRole("link", { name: "Shared keys" }).click();
  await press(page, "New key");
  await page.getByLabel("Key", { exact: true }).fill("<b>stage</b>");
  await page.getByLabel("Value", { exact: true }).fill('{"step": 1}');
  await page.getByLabel("Expires", { exact: true }).fill("1h");
  await press(page, "Set");
  await page.locator("#keys").getByText("<b>stage</b>").click();
  await page.getByLabel("Value of <b>stage</b>").fill("done");
  await press(page, "Update");
  await sees(page, "version 2");
  await sees(page.locator("#keys"), "expires");
  await page.locator("#keys summary").getByText('"done"').click();
  await press(page, "Delete");
  await sees(page, "No keys in this namespace");
});

scenario("knowledge is added and found", { files }, async (page) => {
  await open(page, "Fleet");
  await page.getByRole("link", { name: "Knowledge" }).click();
  for (const text of ["The ferry leaves at seven.", "Ferns need shade."]) {
    await press(page, "New entry");
    await page.getByLabel("Text", { exact: true }).fill(text);
    await press(page, "Add");
    await sees(page.locator("#entries"), text);
  }
  await page.getByLabel("Search the knowledge base").fill("ferries");
  await page.locator("#entries").getByText("Ferns").waitFor({ state: "detached" });
  await sees(page.locator("#entries"), "leaves at seven");
});
