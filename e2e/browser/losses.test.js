// Before a change, a dialog says what it will touch and what will be lost.
import assert from "node:assert/strict";
import { test } from "node:test";
import { show } from "./chromium.js";
import { api, bodies, confirm, declare, dialog, eventually, fill, main, page, press, publish, sees } from "./harness.js";

const names = async (list) => (await api("GET", list)).map(({ name }) => name);

test("a policy's form counts what a limit would drop, and so does the deletion that uncovers one", async () => {
  await declare("logs");
  for (const body of "abcde") await publish("logs", body);
  await show(page, "policies");
  await press(main, "New policy");
  await fill(dialog, "Name", "short");
  await fill(dialog, "Pattern", "^logs");
  await dialog.getByLabel("Add a known setting").selectOption("max-length");
  await fill(dialog, "Value of max-length", "2");
  await sees(dialog, "It would drop 3 of its 5 messages at once");
  await publish("logs", "f");
  await sees(dialog, "Save and drop 4 messages");

  await dialog.getByLabel("Add a known setting").selectOption("overflow");
  await dialog.getByLabel("Value of overflow").selectOption("reject-publish");
  await sees(dialog, "would refuse new ones");
  await press(dialog, "Remove overflow");
  await sees(dialog, "Save and drop 4 messages");

  await api("PUT", "policies/%2F/roomy", { pattern: "^logs", priority: 1, definition: { "max-length": 100 } });
  await sees(dialog, "Another policy outranks it for 1 queue");
  await confirm("Save policy");
  assert.equal((await bodies("logs")).length, 6);

  await press(main, "Delete roomy");
  await sees(dialog, "would have “short”");
  await confirm("Delete and drop 4 messages");
  await eventually(() => bodies("logs"), ["e", "f"]);
});

test("an import's dry run says what it erases", async () => {
  await api("PUT", "users/ops", { password: "s3cret", tags: "administrator" });
  await show(page, "definitions");
  const buffer = Buffer.from(JSON.stringify({ users: [{ name: "ops", password_hash: "", tags: [] }] }));
  await main.getByLabel("File").setInputFiles({ name: "users.json", mimeType: "application/json", buffer });
  await press(main, "Check file");
  await sees(main, /Erases the password; erases the tag .administrator./);
});

test("counts stay live, and an auto-delete exchange does not go unannounced", async () => {
  await declare("jobs");
  await api("PUT", "exchanges/%2F/fleeting", { type: "fanout", auto_delete: true });
  await api("POST", "bindings/%2F/e/fleeting/q/jobs", {});
  await show(page, "queues/%2F/jobs");
  await press(main, "Purge");
  await sees(dialog, "destroys 0 ready messages");
  await publish("jobs", "a");
  await sees(dialog, "destroys 1 ready message");
  await press(dialog, "Cancel");
  await press(main, "Delete");
  await sees(dialog, "It also deletes the auto-delete exchange “fleeting”");
  await publish("jobs", "b");
  await sees(dialog, "its bindings and 2 messages");
  await press(dialog, "Cancel");

  await show(page, "queues/%2F/jobs/messages");
  await press(main, "Discard all");
  await publish("jobs", "c");
  await sees(dialog, "3 messages now");
  await press(dialog, "Cancel");

  await show(page, "exchanges/%2F/fleeting");
  await press(main, "Unbind");
  await sees(dialog, "It also deletes the auto-delete exchange “fleeting”");
  await confirm("Unbind");
  assert.ok(!(await names("exchanges")).includes("fleeting"));
});

test("a new exchange stays in the list's vhost, even without rights there", async () => {
  await api("PUT", "vhosts/closed", {});
  await api("DELETE", "permissions/closed/guest");
  await page.reload(); // the tab may have read its rights between those two calls
  await page.locator(".shell").waitFor();
  await show(page, "exchanges?vhost=closed");
  await press(main, "New exchange");
  await sees(dialog, "You lack the permission for this in “closed”");
  await fill(dialog, "Name", "stray");
  await press(dialog, "Create exchange");
  await dialog.getByRole("alert").waitFor();
  await press(dialog, "Close");
  assert.ok(!(await names("exchanges")).includes("stray"));
});

test("an edit does not bring back what was deleted meanwhile", async () => {
  const policy = { pattern: "^none$", definition: { expires: 1000 } };
  for (const [list, path, body, place, edit, save] of [
    ["users", "users/gone", { password: "s3cret", tags: "administrator" }, "users/gone", "Edit", "Save user"],
    ["vhosts", "vhosts/gone", {}, "vhosts/gone", "Edit", "Save vhost"],
    ["policies", "policies/%2F/gone", policy, "policies", "Edit gone", "Save policy"],
  ]) {
    await api("PUT", path, body);
    await show(page, place);
    await press(main, edit);
    if (list === "users") await fill(dialog, "Password", "another");
    await api("DELETE", path);
    await press(dialog, save);
    await sees(dialog, "has been deleted meanwhile");
    await press(dialog, "Close");
    assert.ok(!(await names(list)).includes("gone"), list);
  }
});

test("limits are saved wholly or not at all", async () => {
  await api("PUT", "users/limited", { tags: "" });
  await show(page, "users/limited");
  await press(main, "Edit limits");
  await fill(dialog, "Connections", "5");
  await fill(dialog, "Channels", "1e30");
  await press(dialog, "Save limits");
  await dialog.getByRole("alert").waitFor();
  assert.deepEqual((await api("GET", "users/limited")).limits, {});
  await fill(dialog, "Channels", "7");
  await confirm("Save limits");
  assert.deepEqual((await api("GET", "users/limited")).limits, { "max-connections": 5, "max-channels": 7 });
});

test("a long dialog keeps its result, its errors and its buttons in view", async () => {
  await declare("letters");
  const inView = (locator) =>
    locator.evaluate((element) => {
      const { left, top, bottom, width } = element.getBoundingClientRect();
      return [top + 2, bottom - 2].every((y) => element.contains(document.elementFromPoint(left + width / 2, y)));
    });
  for (const [width, height] of [
    [1280, 800],
    [375, 667],
  ]) {
    await page.setViewportSize({ width, height });
    await show(page, "queues/%2F/letters");
    await press(main, "Publish");
    await dialog.getByText("Properties and encoding").click();
    for (const [expiration, role] of [
      ["soon", "alert"],
      ["60000", "status"],
    ]) {
      await fill(dialog, "Expiration, in milliseconds", expiration);
      await dialog.getByRole("heading").scrollIntoViewIfNeeded();
      await press(dialog, "Publish");
      assert.ok(await inView(dialog.getByRole(role)), `the ${role} at ${width}`);
      assert.ok(await inView(dialog.getByRole("button", { name: "Publish" })), `the button at ${width}`);
    }
    await press(dialog, "Close");
  }
});
