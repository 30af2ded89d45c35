import assert from "node:assert/strict";
import { test } from "node:test";
import { show } from "../chromium.js";
import { api, declare, eventually, fill, follow, heading, main, page, planted } from "../harness.js";
import { publish, queuePath, rows, sees } from "../harness.js";

test("the audit trail says who purged and who deleted a queue", async () => {
  const queue = "<b id=planted>ledger</b>";
  await declare(queue);
  await publish(queue, "only");
  await page.evaluate((path) => fetch(`api/${path}/contents`, { method: "DELETE" }), queuePath(queue));
  await api("DELETE", queuePath(queue));

  await show(page, "");
  await follow(page.getByRole("navigation", { name: "Main" }), "Audit trail");
  await heading(page, "Audit trail");
  await fill(main, "Search changes", "ledger</b>");
  await eventually(async () => (await rows()).length, 3);
  const [deleted, purged, created] = await rows();
  assert.match(deleted, /Queue deleted <b id=planted>ledger<\/b> in \/ guest HTTP from 127\.0\.0\.1:\d+ .*messages: 0/);
  assert.match(purged, /Queue purged .* guest Console from 127\.0\.0\.1:\d+ .*messages: 1/);
  assert.match(created, /Queue created /);
  assert.equal(await planted(), 0);

  await main.getByLabel("Kind of change").selectOption("Users");
  await sees(main, "No entry matches");
});
