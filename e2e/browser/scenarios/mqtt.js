import assert from "node:assert/strict";
import { test } from "node:test";
import { show } from "../chromium.js";
import { api, confirm, eventually, follow, heading, main, page, planted, press, rows, sees } from "../harness.js";

const clientID = "<b id=planted>lamp</b>";

test("see a retained MQTT message, and delete it", async () => {
  await show(page, "mqtt");
  await follow(main, "Retained messages");
  await sees(main, "<b id=planted>on</b>");
  await sees(main, "Binary");
  assert.equal(await planted(), 0);

  await press(main.getByRole("row", { name: "lamps/7/state" }), "Delete");
  await confirm("Delete retained message");
  await eventually(async () => (await rows()).length, 1);
  assert.deepEqual(await api("GET", "mqtt/retained?columns=topic"), [{ topic: "lamps/7/firmware" }]);
});

test("look into an MQTT session, and delete it with its queue", async () => {
  await show(page, "mqtt");
  await sees(main, "Away");
  await follow(main, clientID);
  await heading(page, clientID);
  await sees(main, "lamps/+/set");
  await sees(main, `mqtt-subscription-${clientID}qos1`);
  assert.equal(await planted(), 0);

  await press(main, "Delete");
  await confirm("Delete session");
  await sees(main, "No sessions");
  assert.equal((await api("GET", "queues?page=1&name=mqtt")).filtered_count, 0);
});
