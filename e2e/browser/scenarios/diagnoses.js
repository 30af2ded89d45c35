import assert from "node:assert/strict";
import { test } from "node:test";
import { show } from "../chromium.js";
import {
  api,
  bodies,
  confirm,
  declare,
  eventually,
  fill,
  follow,
  heading,
  main,
  page,
  press,
  sees,
} from "../harness.js";

test("find out why a key was not routed", async () => {
  await api("PUT", "exchanges/%2F/shop", { type: "topic", durable: true });
  await declare("orders");
  await api("POST", "bindings/%2F/e/shop/q/orders", { routing_key: "order.*" });
  const message = { routing_key: "order.eu.created", payload: "", payload_encoding: "string", properties: {} };
  assert.deepEqual(await api("POST", "exchanges/%2F/shop/publish", message), { routed: false });

  await show(page, "unroutable");
  await follow(main.getByRole("row", { name: "order.eu.created" }), "Why?");
  await sees(main, "order.* takes one word after order; the key has two");

  await fill(main, "Routing key", "order.created");
  await press(main, "Explain");
  await sees(main, "Reaches 1 queue");
  assert.deepEqual(await bodies("orders"), []);

  await show(page, "map?queue=orders");
  assert.deepEqual((await main.locator(".map-node strong").allTextContents()).sort(), ["orders", "shop"]);
  assert.deepEqual(await main.locator(".edge text").allTextContents(), ["order.*"]);

  await show(page, "queues/%2F/orders/bindings");
  await press(main, "Unbind");
  await confirm("Unbind");
  assert.deepEqual(await api("GET", "exchanges/%2F/shop/bindings/source"), []);
});

// The clients of the next three are in browser_test.go.

test("see how a refused declaration differed", async () => {
  await show(page, "errors?q=406");
  const refusal = main.getByRole("listitem").filter({ hasText: "old-reports" });
  assert.match(await refusal.getByRole("row", { name: "x-max-length" }).innerText(), /x-max-length\s+5\s.*\s100\s/s);
  assert.match(await refusal.getByRole("row", { name: "x-message-ttl" }).innerText(), /60000\s.*not set/s);
});

test("a chart has its history when the page opens", async () => {
  const history = () => api("GET", "queues/%2F/invoices?lengths_age=5");
  await eventually(async () => (await history()).messages_unacknowledged_details.samples?.[0].sample, 1);
  await show(page, "queues/%2F/invoices?span=60");
  const chart = main.locator(".card", { hasText: "Queued messages" });
  const plot = chart.locator(".u-over");
  await plot.hover({ position: { x: (await plot.boundingBox()).width - 2, y: 20 } });
  await chart.locator("time").waitFor(); // the legend now gives a past sample
  assert.deepEqual(await chart.locator("figcaption b").allTextContents(), ["1", "1", "0"]);
});

test("see why a queue is stuck and who holds its message, and close that client", async () => {
  await show(page, "queues/%2F/invoices");
  await sees(main, "1 message is ready, but consumer 'printing' is at its prefetch");
  await main.getByRole("link", { name: /^Unacked/ }).click();
  await main.getByRole("button", { name: "Held by printer" }).click();
  await follow(main, "printer");
  await heading(page, "printer");
  await press(main, "Close connection");
  await confirm("Close connection");
  await eventually(() => bodies("invoices"), ["first", "second"]);
});
