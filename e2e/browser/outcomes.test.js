// The console says what has happened, and not what was meant to. The AMQP clients are in outcomes_test.go.
import assert from "node:assert/strict";
import { test } from "node:test";
import { logIn, show } from "./chromium.js";
import {
  api,
  bodies,
  confirm,
  declare,
  dialog,
  eventually,
  fill,
  follow,
  main,
  newTab,
  nodes,
  page,
  press,
  publish,
  queuePath,
  sees,
} from "./harness.js";

const notice = (tone, text) => main.locator(`.notice.${tone}`, { hasText: text }).waitFor();

test("refusals and ages go by the node's clock", async () => {
  for (let i = 0; i < 3; i++)
    await fetch(`${nodes[0].url}api/whoami`, { headers: { Authorization: `Basic ${btoa("nobody:wrong")}` } });
  const tab = await newTab();
  await logIn(tab, "guest", "guest");
  for (const hours of [5, -5]) {
    await tab.clock.setSystemTime(Date.now() + hours * 3_600_000);
    await tab.reload();
    await show(tab, "");
    await sees(tab, "Clients were refused 3 times in the last 15 min.");
    await show(tab, "errors");
    assert.match(await tab.locator(".refusals time").first().innerText(), /^(now|\d+ (s|min).* ago)$/);
  }
  await tab.close();
});

test("a dead-letter exchange that is missing or unbound leads nowhere", async () => {
  await declare("timeouts", { "x-message-ttl": 3_600_000, "x-dead-letter-exchange": "late" });
  await publish("timeouts", "");
  await show(page, "queues/%2F/timeouts");
  await notice("warn", /Each expires after 1 h, and then has nowhere to go.*'late' does not exist/);

  await api("PUT", "exchanges/%2F/late", { type: "fanout" });
  await show(page, "map?queue=timeouts");
  await sees(main, "have nowhere to go");
  await sees(main, "fanout · leads nowhere");
  await show(page, "queues/%2F/timeouts");
  await notice("warn", "'late' leads to no queue");
});

test("an action on a message that has changed state does it, or warns", async () => {
  await declare("reminders");
  /** Shows a delayed message, and makes it ready behind the page's back while the dialog is open. */
  async function actLate(button, verb) {
    await publish("reminders", "call", { properties: { headers: { "x-deliver-at": Date.now() + 3_600_000 } } });
    await show(page, "queues");
    await show(page, "queues/%2F/reminders/messages?state=delayed");
    if (!button.endsWith("all")) await main.getByLabel("Choose message 1").check();
    await press(main, button);
    await api("POST", `${queuePath("reminders")}/action`, { verb: "release", all: true });
    await eventually(() => bodies("reminders", "delayed"), []);
    await confirm(verb);
  }
  await actLate("Discard 1", "Discard");
  await notice("good", "Discarded 1 message.");
  assert.deepEqual(await bodies("reminders"), []);

  await actLate("Release 1", "Release");
  await notice("warn", "1 was not released");
  await actLate("Discard all", "Discard");
  await notice("warn", "Discarded 0 messages.");
  assert.deepEqual(await bodies("reminders"), ["call", "call"]);
});

test("a watcher is told that a message's headers are hidden", async () => {
  await api("PUT", "users/watcher", { password: "secret", tags: "monitoring" });
  await api("PUT", "permissions/%2F/watcher", { configure: "", write: "", read: "" });
  await declare("europe");
  await api("POST", "bindings/%2F/e/amq.headers/q/europe", { arguments: { region: "eu" } });
  const message = { routing_key: "parcel", payload: "", properties: { headers: { region: "us" } } };
  await api("POST", "exchanges/%2F/amq.headers/publish", message);

  const tab = await newTab();
  await logIn(tab, "watcher", "secret");
  await show(tab, "unroutable");
  await follow(tab.getByRole("row", { name: /parcel.*Dropped/ }), "Why?");
  await sees(tab, "The message's headers are hidden from you.");
  assert.doesNotMatch(await tab.locator("main").innerText(), /no header/);
  await tab.close();
});

test("a duplicate is not said to be published", async () => {
  await declare("once", { "x-deduplication-window": 3_600_000 });
  await show(page, "queues/%2F/once");
  await press(main, "Publish");
  await dialog.getByText("Properties and encoding").click();
  await fill(dialog, "Message ID", "order-7");
  await press(dialog, "Publish");
  await sees(dialog, "Published.");
  await press(dialog, "Publish");
  await sees(dialog, "Dropped as a duplicate.");
  await press(dialog, "Close");
  assert.equal((await bodies("once")).length, 1);
});

test("a binding is added once", async () => {
  await show(page, "queues/%2F/once/bindings");
  const fillIn = async () => {
    await press(main, "New binding");
    await fill(dialog, "From exchange", "amq.direct");
  };
  await fillIn();
  await confirm("Bind");
  await sees(page, "Added the binding.");
  await fillIn();
  await press(dialog, "Bind");
  await sees(dialog, "This binding exists already.");
  await press(dialog, "Close");
});

test("a returned message is not lost", async () => {
  await show(page, "map?exchange=receipts");
  await sees(main, /\/s returned/);
  await show(page, "unroutable");
  await main.getByRole("row", { name: /printed.*Returned/ }).waitFor();
});

test("a consumer with no prefetch that does not ack makes its queue stuck", async () => {
  await show(page, "queues/%2F/mails");
  await notice("warn", /Consumer '.+' of client 'mailer' holds 40 messages, and has acked none/);
});

test("the overview names five stuck queues with their vhosts, and counts the rest", async () => {
  const stuck = (await api("GET", "queues?diagnose=true&stuck=true")).length;
  for (let i = stuck; i < 9; i++) {
    await declare(`idle.${i}`);
    await publish(`idle.${i}`, "");
  }
  await show(page, "");
  await sees(main, "mails in vhost / is stuck.");
  await sees(main, "And 4 more stuck queues.");
  assert.equal(await main.getByText(" is stuck.").count(), 5);
});
