// Whether the console can be read: its words, its names, and its layout with long names and on a phone.
import assert from "node:assert/strict";
import { test } from "node:test";
import { logIn, narrow, overflows, show, wide } from "./chromium.js";
import {
  api,
  declare,
  dialog,
  eventually,
  fill,
  heading,
  main,
  newTab,
  page,
  press,
  publish,
  sees,
} from "./harness.js";

const week = 7 * 24 * 3_600_000;
const everything = { configure: ".*", write: ".*", read: ".*" };

const texts = async (selector) => (await main.locator(selector).allTextContents()).sort();

/** Makes the tab as wide as a phone until the test ends. */
async function onPhone(t) {
  await page.setViewportSize(narrow);
  t.after(() => page.setViewportSize(wide));
}

test("a wrong password and a missing tag are told in plain words", async (t) => {
  await api("PUT", "users/ann", { password: "secret", tags: "" });
  const tab = await newTab();
  t.after(() => tab.close());
  for (const [password, told] of [
    ["wrong", "The username or the password is wrong"],
    ["secret", "User 'ann' lacks the tag 'management'"],
  ]) {
    await fill(tab, "Username", "ann");
    await fill(tab, "Password", password);
    await press(tab, "Log in");
    await sees(tab.getByRole("alert"), told);
  }
  await api("PUT", "users/ann", { password: "secret", tags: "management" });
  await logIn(tab, "ann", "secret");
  await tab.evaluate(() => (location.hash = "#/queues/%2F/jobs"));
  await sees(tab, "User 'ann' has no permission in vhost '/'");
});

test("an Erlang term shows neither in a form nor among recent errors", async () => {
  const told = "X-match cannot be 'both': it must be all, any";
  await show(page, "errors");
  await sees(main, told);

  await show(page, "exchanges/%2F/amq.headers");
  await main.getByRole("button", { name: "New binding" }).first().click();
  await fill(dialog, "To queue", "jobs");
  await press(dialog, "Add argument");
  await fill(dialog, "Name of argument", "x-match");
  await fill(dialog, "Value of argument", "both");
  await press(dialog, "Bind");
  await sees(dialog, told);
  await page.keyboard.press("Escape");
});

test("times are in words, and a publisher's own numbers are left alone", async () => {
  await declare("expired");
  await declare("weekly", {
    "x-message-ttl": week,
    "x-dead-letter-exchange": "",
    "x-dead-letter-routing-key": "expired",
  });
  await api("PUT", "policies/%2F/idle", { pattern: "^weekly$", definition: { expires: week + 1500 } });
  const timestamp = Date.UTC(2024, 5, 15, 12) / 1000;
  await publish("weekly", "old", { properties: { expiration: "0", timestamp, headers: { expires: 1234567 } } });
  await publish("weekly", "new");

  await show(page, "queues/%2F/weekly");
  await sees(main, "after 7 d");
  assert.equal(await main.getByTitle(String(week), { exact: true }).innerText(), "7 d");
  for (const view of ["queues/%2F/weekly", "policies", "audit"]) {
    await show(page, view);
    await sees(main, "7 d 1 s 500 ms");
    assert.doesNotMatch(await main.innerText(), /\d{9}|\dh\d+m/, view);
  }

  await eventually(async () => (await api("GET", "queues/%2F/expired")).messages, 1);
  await show(page, "queues/%2F/expired/messages");
  await main.locator(".message-row button").click();
  assert.match(await main.getByTitle(String(timestamp)).innerText(), /2024/);
  const detail = await main.locator(".message-detail").innerText();
  assert.match(detail, /expires\s+1234567/);
  assert.doesNotMatch(detail, /\d{10}/);
});

test("the blanks in a name show wherever the name does", async () => {
  for (const name of ["orders", "orders ", " orders", "orders\u00a0", "orders␣", "new  orders", "new orders"])
    await declare(name);
  await show(page, "queues?q=orders");
  await eventually(
    () => texts("tbody td:first-child a"),
    ["orders", "orders␣", "␣orders", "orders‹U+00A0›", "orders‹U+2423›", "new␣␣orders", "new orders"].sort(),
  );

  await show(page, "map?queue=orders%20");
  await sees(main.locator(".map-node"), "orders␣");
  await main.locator('datalist option[value="orders "][label="orders␣"]').waitFor({ state: "attached" });

  await show(page, "queues/%2F/orders%20");
  await heading(page, "orders␣");
  assert.equal(await page.title(), "orders␣ · Warren");
  await press(main, "Delete");
  await sees(dialog, "Delete queue “orders␣”?");
  await press(dialog, "Delete queue");
  await sees(page.locator(".toast"), "“orders␣”");
  await page.evaluate(() => (location.hash = "#/queues/%2F/orders%20"));
  await sees(main, "'orders␣'");
});

test("the map joins an unbound queue to the default exchange, and labels a headers binding", async () => {
  await show(page, "map?queue=jobs");
  await eventually(() => texts(".map-node strong"), ["(default)", "jobs"]);
  assert.equal(await main.locator(".edge").count(), 1);

  await declare("reports");
  for (const terms of [
    { format: "pdf", lang: "en" },
    { "x-match": "any", a: 1, b: null },
  ]) {
    await api("POST", "bindings/%2F/e/amq.headers/q/reports", { routing_key: "ignored", arguments: terms });
  }
  await show(page, "map?queue=reports");
  await eventually(() => texts(".edge text"), ["a=1 or has b", "format=pdf and lang=en"]);
});

test("a phone shows short names whole, a policy's vhost and a channel's consumers", async (t) => {
  await api("PUT", "vhosts/production");
  await api("PUT", "users/accounting", { password: "secret", tags: "" });
  await api("PUT", "permissions/production/accounting", { ...everything, configure: "^accounting\\." });
  await api("PUT", "policies/production/limit", { pattern: ".*", definition: { "max-length": 5 } });
  await onPhone(t);

  await show(page, "permissions");
  await sees(main.locator(".folded"), "^accounting\\.");
  for (const name of ["accounting", "production"]) {
    const link = main.getByRole("link", { name, exact: true }).first();
    const lines = await link
      .locator(".name")
      .evaluate((e) => e.offsetHeight / parseFloat(getComputedStyle(e).lineHeight));
    assert.equal(Math.round(lines), 1, name);
  }
  assert.equal(await overflows(page), false);

  await show(page, "policies?q=limit");
  await sees(main.locator(".folded"), "production");
  await show(page, "channels");
  await main.getByRole("columnheader", { name: "Consumers" }).waitFor();
});

test("Escape closes the menu, and gives the focus to its button", async (t) => {
  await onPhone(t);
  const menu = page.getByRole("navigation", { name: "Main" });
  await press(page, "Menu");
  await menu.getByRole("link", { name: "Queues" }).focus();
  await page.keyboard.press("Escape");
  await menu.waitFor({ state: "hidden" });
  assert.equal(await page.evaluate(() => document.activeElement.ariaLabel), "Menu");
});

test("long names push no button out of view", async (t) => {
  const long = "w".repeat(200);
  await api("PUT", `vhosts/${long}`);
  await api("PUT", `users/${long}`, { password: "secret", tags: long });
  await api("PUT", `permissions/${long}/guest`, everything);
  await api("PUT", `permissions/${long}/${long}`, { configure: long, write: long, read: long });
  await api("PUT", `exchanges/${long}/${long}`, { type: "topic" });
  await api("PUT", `topic-permissions/${long}/${long}`, { exchange: long, write: long, read: long });
  await api("PUT", `queues/${long}/${long}`, { durable: true });
  await api("POST", `bindings/${long}/e/${long}/q/${long}`, { routing_key: long });
  await api("PUT", `policies/${long}/${long}`, { pattern: long, definition: { "dead-letter-exchange": long } });
  const uri = `amqp:///${long}`;
  const ends = { "src-uri": uri, "src-queue": long, "dest-uri": uri, "dest-queue": `${long}2` };
  await api("PUT", `parameters/shovel/${long}/${long}`, { value: ends });
  await api("PUT", `parameters/federation-upstream/${long}/${long}`, { value: { uri, queue: long } });
  const message = { routing_key: `${long}.lost`, payload: "", payload_encoding: "string", properties: {} };
  await api("POST", `exchanges/${long}/${long}/publish`, message);

  const outOfView = () =>
    main.locator(".button").evaluateAll((buttons) =>
      buttons
        .filter((button) => {
          const { left, right } = button.getBoundingClientRect();
          const frame = (button.closest(".card") ?? document.documentElement).getBoundingClientRect();
          return button.checkVisibility() && (left < frame.left || right > Math.min(frame.right, innerWidth));
        })
        .map((button) => button.ariaLabel ?? button.innerText),
    );
  const lists = [
    "permissions",
    "policies",
    "bindings",
    "links",
    "links?show=upstreams",
    "unroutable",
    "users",
    "audit",
  ];
  const pages = [`users/${long}`, `vhosts/${long}`, `queues/${long}/${long}/bindings`, `exchanges/${long}/${long}`];
  t.after(() => page.setViewportSize(wide));
  for (const view of [...lists, ...pages, `map?vhost=${long}`]) {
    await show(page, view);
    for (const size of [narrow, wide]) {
      await page.setViewportSize(size);
      await page.evaluate(() => new Promise((drawn) => requestAnimationFrame(() => requestAnimationFrame(drawn))));
      const where = `${view.slice(0, 20)} at ${size.width}`;
      assert.deepEqual(await outOfView(), [], where);
      assert.equal(await overflows(page), false, where);
    }
  }
});

test("the menu shows the present page, however far down that is", async () => {
  const menu = page.getByRole("navigation", { name: "Main" });
  for (const view of ["definitions", ""]) {
    await show(page, view);
    const [link, frame] = [await menu.locator("[aria-current]").boundingBox(), await menu.boundingBox()];
    assert.ok(link.y >= frame.y - 1 && link.y + link.height <= frame.y + frame.height + 1, `#/${view}`);
  }
});
