import assert from "node:assert/strict";
import { readFile } from "node:fs/promises";
import { test } from "node:test";
import { show } from "../chromium.js";
import {
  api,
  bodies,
  confirm,
  declare,
  dialog,
  eventually,
  fill,
  follow,
  heading,
  main,
  page,
  press,
  publish,
  queuePath,
  sees,
} from "../harness.js";

const previews = () => main.locator(".preview").allTextContents();
const openMessage = (n) => main.locator(".message-row button").nth(n).click();
const body = main.getByRole("region", { name: "Body" });

test("create an exchange, a queue and a binding, publish, and browse", async () => {
  await show(page, "queues");
  await press(main, "New queue");
  await fill(dialog, "Name", "parcels");
  await dialog.getByLabel("Add a known argument").selectOption("x-message-ttl");
  await fill(dialog, "Value of x-message-ttl", "5400000");
  await sees(dialog, "milliseconds");
  await sees(dialog, "1 h 30 min");
  await confirm("Create queue");
  await heading(page, "parcels");

  await show(page, "exchanges");
  await press(main, "New exchange");
  await fill(dialog, "Name", "depot");
  await confirm("Create exchange");
  await heading(page, "depot");

  await press(main.locator(".card", { hasText: "Routes to" }), "New binding");
  await fill(dialog, "To queue", "parcels");
  await fill(dialog, "Binding key", "parcel.*");
  await confirm("Bind");

  const sent = '{"id":12345678901234567890,"to":["Zoë"]}';
  await press(main, "Publish");
  await fill(dialog, "Routing key", "parcel.sent");
  await fill(dialog, "Body", sent);
  await press(dialog, "Publish");
  await sees(dialog, "Published.");
  await press(dialog, "Close");

  await follow(main, "parcels");
  await main.getByRole("link", { name: /^Messages/ }).click();
  await openMessage(0);
  assert.equal(await body.textContent(), '{\n  "id": 12345678901234567890,\n  "to": [\n    "Zoë"\n  ]\n}');

  assert.deepEqual((await api("GET", queuePath("parcels"))).arguments, {
    "x-queue-type": "quorum",
    "x-message-ttl": 5400000,
  });
  const taken = await api("POST", `${queuePath("parcels")}/get`, {
    count: 5,
    ackmode: "ack_requeue_false",
    encoding: "auto",
  });
  assert.deepEqual(
    taken.map((m) => [m.exchange, m.routing_key, m.payload, m.redelivered]),
    [["depot", "parcel.sent", sent, false]],
  );
});

test("a binary body shows as hex, and downloads whole", async () => {
  const bytes = Buffer.from(Array.from({ length: 10_000 }, (_, i) => 255 - (i % 256)));
  await declare("scans");
  await publish("scans", bytes.toString("base64"), { payload_encoding: "base64" });
  await show(page, "queues/%2F/scans/messages");
  await openMessage(0);
  assert.match(await body.textContent(), /^0000 {2}ff fe fd fc /);
  const [download] = await Promise.all([page.waitForEvent("download"), press(main, "Download the body")]);
  assert.deepEqual(await readFile(await download.path()), bytes);
});

test("replay a dead letter", async () => {
  await declare("charges.dead");
  await declare("charges", { "x-dead-letter-exchange": "", "x-dead-letter-routing-key": "charges.dead" });
  for (const charge of ["first", "second"]) await publish("charges", charge);
  await api("POST", `${queuePath("charges")}/get`, { count: 2, ackmode: "reject_requeue_false", encoding: "auto" });
  await eventually(() => bodies("charges.dead"), ["first", "second"]);

  await show(page, "queues/%2F/charges.dead/messages");
  await sees(main, "Died in charges: rejected");
  await main.getByLabel("Choose message 2").check();
  await press(main, "Replay 1");
  await confirm("Replay");
  await sees(main, "Replayed 1 message.");
  await eventually(previews, ["first"]);
  assert.deepEqual(await bodies("charges"), ["second"]);
});

test("cancel one delayed message, release the rest, move them and purge them", async () => {
  await Promise.all([declare("reminders"), declare("archive")]);
  for (const [i, text] of ["one", "two", "three"].entries()) {
    await publish("reminders", text, { properties: { headers: { "x-deliver-at": Date.now() + (i + 1) * 3_600_000 } } });
  }
  await show(page, "queues/%2F/reminders/messages?state=delayed");
  await main.getByLabel("Choose message 2").check();
  await press(main, "Discard 1");
  await confirm("Discard");
  await sees(main, "Discarded 1 message.");
  await eventually(previews, ["one", "three"]);

  await press(main, "Release all");
  await confirm("Release");
  await sees(main, "Released 2 messages.");
  await press(main, "Ready 2");
  await eventually(previews, ["one", "three"]);

  await press(main, "Move all");
  await fill(dialog, "To queue", "archive");
  await confirm("Move");
  await sees(main, "Moved 2 messages to archive.");
  assert.deepEqual([await bodies("reminders"), await bodies("archive")], [[], ["one", "three"]]);

  await follow(main, "archive");
  await heading(page, "archive");
  await press(main, "Purge");
  await sees(dialog, "This destroys 2 ready messages");
  await confirm("Purge messages");
  assert.deepEqual(await bodies("archive"), []);
});
