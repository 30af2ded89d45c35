import assert from "node:assert/strict";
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
  planted,
  press,
  publish,
  queuePath,
  rows,
  sees,
} from "../harness.js";

const headlines = () => main.locator(".event .what p:first-child").allTextContents();
const event = (text) => main.locator(".event", { hasText: text });
const copy = (queue) => main.getByRole("row").filter({ has: page.getByRole("link", { name: queue, exact: true }) });
const rewindButton = dialog.getByRole("button", { name: /^Rewind/ });

const ackAll = (queue) =>
  api("POST", `${queuePath(queue)}/get`, { count: 100, ackmode: "ack_requeue_false", encoding: "auto" });

// The clients of the first two are in browser_test.go.

test("search for a message, and follow it through a fan-out and a dead letter", async () => {
  await eventually(async () => (await api("GET", "trace/%2F?message_id=sale-1")).length, 10);
  await follow(page.getByRole("navigation", { name: "Main" }), "Trace a message");
  await sees(main, "x-retain");
  await fill(main, "ID", "basket-7");
  await press(main, "Trace");
  await sees(main, "No queue knows the message ID “basket-7”");
  await follow(main, "Try it as a correlation ID");
  await follow(copy("billing"), "sale-1");
  await main.getByRole("columnheader", { name: "Correlation ID" }).waitFor();

  await page.reload();
  await sees(main, "4 copies · 2 still in a queue");
  assert.equal(await main.getByLabel("ID", { exact: true }).inputValue(), "sale-1");
  for (const [queue, now] of Object.entries({
    billing: /Acked/,
    packing: /Dead-lettered\s+Rejected/,
    "packing.dead": /Ready/,
    statistics: /Ready/,
  })) {
    assert.match(await copy(queue).innerText(), now);
  }
  const times = await main.locator(".event time").evaluateAll((all) => all.map((time) => time.dateTime));
  assert.deepEqual(times, times.toSorted());
  assert.deepEqual(
    (await headlines()).filter((text) => text.includes("packing")),
    [
      "Published to packing",
      "Delivered from packing",
      "Requeued in packing",
      "Delivered from packing",
      "Dead-lettered from packing",
      "Arrived in packing.dead from packing",
    ],
  );
  await sees(event("Published to billing"), "by till as guest · through sales with key sale.made · in AMQP 0-9-1");
  await sees(event("Requeued"), "Rejected · by <b id=planted>packer</b> as guest");
  assert.equal(await planted(), 0);

  await main.getByLabel("Queue", { exact: true }).selectOption("billing");
  await eventually(headlines, ["Published to billing", "Delivered from billing", "Acked in billing"]);
  await press(copy("billing"), "Rewind");
  await confirm("Rewind 1 message");
  await sees(event("Delivered from billing").nth(1), "to biller as guest");
});

test("a trace that could not take in everything says so, and comes in pages", async () => {
  await eventually(async () => (await api("GET", queuePath("bulk, 100%"))).messages, 1001);
  await show(page, "trace?correlation_id=batch-1");
  const warning = main.getByRole("status").filter({ hasText: "This trace is incomplete: 1 queue" });
  await sees(warning, "Events may be missing from bulk, 100%.");
  assert.deepEqual([(await rows()).length, (await headlines()).length], [10, 100]);
  const timeline = main.locator(".card", { hasText: "Timeline" });
  await press(timeline, "Last page");
  await sees(timeline, "901–1,000 of 1,000");
  await sees(timeline, "row-1000");
});

test("trace a browsed message whose ID is markup, and rewind that one alone", async () => {
  const id = `<img src=x onerror="alert(1)">&correlation_id=#%`;
  await declare("letters", { "x-retain": "1h" });
  await publish("letters", "other", { properties: { message_id: "other" } });
  await publish("letters", "wanted", { properties: { message_id: id } });
  await show(page, "queues/%2F/letters/messages");
  await main.locator(".message-row button").nth(1).click();
  await follow(main, "Trace this message");
  await sees(main, "1 copy · 1 still in a queue");
  assert.equal(await main.getByLabel("ID", { exact: true }).inputValue(), id);
  assert.equal(await main.getByRole("button", { name: "Rewind" }).count(), 0);

  await ackAll("letters");
  await publish("letters", "same ID, later", { properties: { message_id: id } });
  await ackAll("letters");
  await press(main, "Trace");
  await sees(main, "2 copies · none still in a queue");
  await press(copy("letters").last(), "Rewind");
  await sees(dialog, /^1 message \(/);
  await press(dialog, "Cancel");
  await press(copy("letters").first(), "Rewind");
  await sees(dialog, `Rewind “${id}” in “letters”`);
  assert.equal(await planted(), 0);
  await confirm("Rewind 1 message");
  await sees(main, "Rewound 1 message to letters.");
  await sees(main, "3 copies · 1 still in a queue");
  assert.match((await rows())[2], /^letters \(rewound\) Ready/);
  assert.deepEqual(await bodies("letters"), ["wanted"]);
});

test("a rewind is counted before it can be confirmed, and again after each edit", async () => {
  await show(page, "queues");
  await press(main, "New queue");
  await fill(dialog, "Name", "receipts");
  await dialog.getByLabel("Add a known argument").selectOption("x-retain");
  await fill(dialog, "Value of x-retain", "24h");
  await confirm("Create queue");
  await heading(page, "receipts");
  await declare("receipts.again");
  for (const text of ["one", "two", "three"]) await publish("receipts", text, { properties: { message_id: text } });
  await ackAll("receipts");
  await sees(main.locator(".card", { hasText: "Retained messages" }), /^3 · /);

  await press(main, "Rewind");
  await sees(dialog, /^3 messages \(.*\) would go to “receipts”/);
  await fill(dialog, "Message ID", "two");
  assert.ok(await rewindButton.isDisabled());
  await page.keyboard.press("Enter");
  await sees(dialog, /^1 message \(/);
  await page.keyboard.press("Enter");
  await sees(dialog, /^1 message \(/);
  await fill(dialog, "Message ID", "");

  await fill(dialog, "Published since", "2001-01-01T00:00:01");
  await fill(dialog, "Until", "2002-01-01T00:00:01");
  await press(dialog, "Count");
  await sees(dialog, "No retained message matches.");
  assert.ok(await rewindButton.isDisabled());
  await fill(dialog, "Until", "");
  await fill(dialog, "To queue", "nowhere");
  await press(dialog, "Count");
  await sees(dialog.getByRole("alert"), "nowhere");
  assert.ok(await rewindButton.isDisabled());

  await fill(dialog, "To queue", "receipts.again");
  await press(dialog, "Count");
  await sees(dialog, "would go to “receipts.again”");
  assert.deepEqual([await bodies("receipts"), await bodies("receipts.again")], [[], []]);
  await confirm("Rewind 3 messages");
  await sees(main, "Rewound 3 messages to receipts.again.");
  assert.deepEqual([await bodies("receipts"), await bodies("receipts.again")], [[], ["one", "two", "three"]]);

  await press(main, "Delete");
  await sees(dialog, "It also destroys 3 retained messages");
  await confirm("Delete queue");
});
