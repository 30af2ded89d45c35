// The client of this scenario is in browser_test.go.
import assert from "node:assert/strict";
import { test } from "node:test";
import { show } from "../chromium.js";
import { bodies, confirm, dialog, eventually, follow, main, page, planted, press, rows, sees } from "../harness.js";

test("see which keys are held up and by whom, and release a parked message", async () => {
  const key = "<b id=planted>A</b>";
  const row = (name) => main.getByRole("row", { name });
  await show(page, "queues/%2F/accounts");
  await follow(main, "Behind a key 3");
  await sees(main, "2 keys held up");
  const [parked, unacked] = await rows();
  assert.match(parked, /^<b id=planted>A<\/b> 2 a1 .* Parked Over the default delivery limit/);
  assert.match(unacked, /^B 1 b1 .* Unacked clerk as guest 1$/);

  await press(row(key), "Release");
  await sees(dialog, `Release the first message of key “${key}”?`);
  assert.equal(await planted(), 0);
  await confirm("Release");
  await sees(main, "Released 1 message.");
  await sees(row(key), "clerk as guest");
  await eventually(async () => (await bodies("accounts", "unacked")).sort(), ["a1", "b1"]);
});
