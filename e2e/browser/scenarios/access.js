import assert from "node:assert/strict";
import { test } from "node:test";
import { show } from "../chromium.js";
import { api, confirm, dialog, fill, main, page, press, sees } from "../harness.js";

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
