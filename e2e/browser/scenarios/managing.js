import assert from "node:assert/strict";
import { readFile } from "node:fs/promises";
import { test } from "node:test";
import { narrow, overflows, settled, show, wide } from "../chromium.js";
import { api, confirm, dialog, eventually, fill, heading, main, page, press, queuePath, sees } from "../harness.js";

const names = async (list) => (await api("GET", list)).map(({ name }) => name);

test("create a vhost, a user, a permission and a policy, and delete them", async () => {
  await show(page, "vhosts");
  await press(main, "New vhost");
  await fill(dialog, "Name", "staging/eu");
  await confirm("Save vhost");
  await heading(page, "staging/eu");

  await show(page, "users");
  await press(main, "New user");
  await fill(dialog, "Name", "deployer");
  await confirm("Save user");
  await press(main, "Set permission");
  await dialog.getByLabel("Vhost").selectOption("staging/eu");
  await fill(dialog, "Read", "^logs");
  await confirm("Save permission");
  assert.deepEqual(await api("GET", "users/deployer/permissions"), [
    { user: "deployer", vhost: "staging/eu", configure: ".*", write: ".*", read: "^logs" },
  ]);
  await press(main, "Delete");
  await confirm("Delete user");
  assert.ok(!(await names("users")).includes("deployer"));

  await show(page, "policies");
  await press(main, "New policy");
  await fill(dialog, "Name", "short");
  await fill(dialog, "Pattern", "^logs");
  await dialog.getByLabel("Add a known setting").selectOption("max-length");
  await fill(dialog, "Value of max-length", "1,000");
  await sees(dialog, "“max-length” must be a number");
  await fill(dialog, "Value of max-length", "1000");
  await confirm("Save policy");
  assert.deepEqual((await api("GET", "policies/%2F/short")).definition, { "max-length": 1000 });
  await press(main, "Delete short");
  await confirm("Delete policy");
  assert.deepEqual(await names("policies"), []);

  await show(page, "vhosts/staging%2Feu");
  await press(main, "Delete");
  await sees(dialog, "This destroys its 0 queues");
  await confirm("Delete vhost");
  assert.deepEqual(await names("vhosts"), ["/"]);
});

test("import after a dry run, then search, sort and page, and export", async () => {
  const imported = Array.from({ length: 60 }, (_, i) => `tenant-${10 + i}`);
  const exchanges = imported.map((name) => ({ name, vhost: "/", type: "direct", durable: true }));
  const tenants = (all) => all.filter((name) => name.startsWith("tenant-"));
  await show(page, "definitions");
  const buffer = Buffer.from(`\ufeff${JSON.stringify({ exchanges })}\r\n`); // as Notepad saves it
  await main.getByLabel("File").setInputFiles({ name: "tenants.json", mimeType: "application/json", buffer });
  await press(main, "Check file");
  await sees(main, "60 new");
  assert.deepEqual(tenants(await names("exchanges")), []);
  await press(main, "Import 60 changes");
  await sees(main, "Imported “tenants.json”.");

  const [download] = await Promise.all([page.waitForEvent("download"), press(main, "Download")]);
  const exported = JSON.parse(await readFile(await download.path(), "utf8"));
  assert.deepEqual(tenants(exported.exchanges.map(({ name }) => name)).sort(), imported);

  const listed = () => main.locator("tbody td:first-child").allTextContents();
  await show(page, "exchanges");
  await fill(main, "Search exchanges", "tenant-");
  await eventually(listed, imported.slice(0, 50));
  await press(main, "Exchange");
  await press(main, "Exchange");
  await press(main, "Next page");
  await eventually(listed, imported.toReversed().slice(50));
  await page.reload(); // the URL holds all of that
  await eventually(listed, imported.toReversed().slice(50));
});

test("create and delete a queue with the keyboard alone", async () => {
  async function activate(text, key = "Tab") {
    for (let presses = 0; (await page.evaluate(() => document.activeElement.textContent.trim())) !== text; presses++) {
      assert.ok(presses < 40, `${key} does not reach ${text}`);
      await page.keyboard.press(key);
    }
    await page.keyboard.press("Enter");
  }
  await show(page, "");
  await activate("Queues", "Shift+Tab");
  await heading(page, "Queues");
  await activate("New queue");
  await dialog.waitFor();
  await page.keyboard.press("Escape");
  await dialog.waitFor({ state: "detached" });
  await page.keyboard.press("Enter"); // the focus is back on the button
  await dialog.waitFor();
  await page.keyboard.type("typed");
  await activate("Add another");
  await page.keyboard.type("x-team");
  await page.keyboard.press("Tab");
  await page.keyboard.type("billing\n");
  await heading(page, "typed");
  assert.deepEqual((await api("GET", queuePath("typed"))).arguments, { "x-queue-type": "quorum", "x-team": "billing" });

  await activate("Delete");
  await sees(dialog, "This destroys the queue with its bindings and 0 messages");
  await activate("Delete queue");
  await heading(page, "Queues");
  await page.keyboard.type("/typed");
  await sees(main, "No queues match “typed”");
});

test("every page of the menu opens and fits a phone", async (t) => {
  await page.setViewportSize(narrow);
  t.after(() => page.setViewportSize(wide));
  const menu = page.getByRole("navigation", { name: "Main", includeHidden: true });
  const labels = await menu.locator("a").allTextContents();
  assert.equal(labels.length, 24);
  for (const label of labels) {
    await press(page, "Menu");
    await menu.getByRole("link", { name: label, exact: true }).click();
    await main.getByRole("heading", { level: 1, name: label }).waitFor();
    await settled(page);
    assert.equal(await overflows(page), false, `${label} is too wide`);
    assert.equal(await main.getByText(/That did not work|You may not see this/).count(), 0, label);
  }
});
