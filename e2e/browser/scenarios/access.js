import assert from "node:assert/strict";
import { test } from "node:test";
import { logIn, show } from "../chromium.js";
import { api, bodies, confirm, declare, dialog, fill, main, newTab, page, press, publish, sees } from "../harness.js";

/** Presses a dialog's button, which must be refused for a reason, and closes the dialog. */
async function refused(button, reason) {
  await press(dialog, button);
  await sees(dialog, reason);
  await press(dialog, "Close");
}

test("a form for a new permission, user or vhost does not replace one that exists", async (t) => {
  const [watching, topic] = [
    { configure: "", write: "", read: "^logs" },
    { exchange: "amq.topic", write: "", read: "^logs" },
  ];
  await api("PUT", "users/watcher", { password: "secret", tags: "monitoring" });
  t.after(() => api("DELETE", "users/watcher"));
  await api("PUT", "permissions/%2F/watcher", watching);
  await api("PUT", "topic-permissions/%2F/watcher", topic);

  await show(page, "users/watcher");
  await press(main, "Set permission");
  await refused("Save permission", "exists already");
  await press(main, "Set topic permission");
  await fill(dialog, "Exchange", "amq.topic");
  await refused("Save permission", "exists already");
  await show(page, "permissions");
  await press(main, "Set permission");
  await fill(dialog, "User", "watcher");
  await refused("Save permission", "exists already");
  await show(page, "users");
  await press(main, "New user");
  await fill(dialog, "Name", "watcher");
  await refused("Save user", "exists already");
  await show(page, "vhosts");
  await press(main, "New vhost");
  await fill(dialog, "Name", "/");
  await refused("Save vhost", "exists already");

  const owner = { user: "watcher", vhost: "/" };
  assert.deepEqual(await api("GET", "users/watcher/permissions"), [{ ...owner, ...watching }]);
  assert.deepEqual(await api("GET", "users/watcher/topic-permissions"), [{ ...owner, ...topic }]);
  assert.deepEqual((await api("GET", "users/watcher")).tags, ["monitoring"]);

  await show(page, "users/watcher");
  await press(main, "Edit permission");
  await fill(dialog, "Write", "^replies");
  await confirm("Save permission");
  assert.deepEqual(await api("GET", "users/watcher/permissions"), [{ ...owner, ...watching, write: "^replies" }]);
});

test("the last administrator can neither drop the tag nor be deleted", async () => {
  await show(page, "users/guest");
  await press(main, "Edit");
  await dialog.locator("input[value=administrator]").uncheck();
  await refused("Save user", "last administrator");
  await press(main, "Delete");
  await refused("Delete user", "last administrator");
  assert.deepEqual((await api("GET", "users/guest")).tags, ["administrator"]);
});

test("a user with the tag message_browser sees messages, and cannot use a button that would change them", async (t) => {
  await api("PUT", "users/support", { password: "secret", tags: "" });
  t.after(() => api("DELETE", "users/support"));
  await api("PUT", "permissions/%2F/support", { configure: "", write: "", read: "" });
  await show(page, "users/support");
  await press(main, "Edit");
  await dialog.locator("input[value=message_browser]").check();
  await confirm("Save user");
  await declare("complaints");
  t.after(() => api("DELETE", "queues/%2F/complaints"));
  await publish("complaints", "late again");

  const tab = await newTab();
  t.after(() => tab.close());
  await logIn(tab, "support", "secret");
  await show(tab, "queues/%2F/complaints/messages");
  await sees(tab, "late again");
  for (const name of ["Publish", "Purge", "Delete", "Move all", "Discard all"]) {
    const button = tab.getByRole("button", { name, exact: true });
    assert.equal(await button.getAttribute("aria-disabled"), "true", name);
    await button.press("Enter");
    assert.equal(await tab.getByRole("dialog").count(), 0, name);
  }
  assert.deepEqual(await bodies("complaints"), ["late again"]);
});
