// What the console shows while nodes are slow, paused, cut off and dead. The scenarios run in this order.
import assert from "node:assert/strict";
import { test } from "node:test";
import { logIn, show } from "./chromium.js";
import {
  api,
  declare,
  eventually,
  follow,
  heading,
  main,
  newTab,
  nodes,
  page,
  press,
  publish,
  queuePath,
  sees,
} from "./harness.js";
import { relayThrough } from "./stomp.js";

const victim = nodes[2];
const allSafe = ["Safe to stop", "Safe to stop", "Safe to stop"];
const allUnknown = ["Unknown", "Unknown", "Unknown"];

const verdicts = (tab) => () => tab.locator(".columns .card > header .badge").allTextContents();
const lagOf = (queue) => () => main.getByRole("row", { name: queue }).getByRole("cell").last().textContent();
const depthChart = (tab) => tab.locator(".card", { hasText: "Queued messages" });
const pastDepths = async () =>
  (await api("GET", "overview?lengths_age=60")).queue_totals.messages_details.samples?.map(({ sample }) => sample) ??
  [];

async function openOn(node, view) {
  const tab = await newTab(node.url);
  await logIn(tab, "guest", "guest");
  await show(tab, view);
  return tab;
}

async function seesNothingVouchedFor(tab, banner) {
  await sees(tab, banner);
  await eventually(verdicts(tab), allUnknown);
  assert.equal(await tab.locator("main .good").count(), 0);
  assert.doesNotMatch(await tab.locator("main").innerText(), /keeps its majority|Can lose|down already/);
}

await declare("survivor");
await publish("survivor", "still here");
const onVictim = await openOn(victim, "replication");

/** Declares a durable queue through a node, which then leads it. */
async function declareOn(node, queue, args = {}) {
  const response = await fetch(`${node.url}api/${queuePath(queue)}`, {
    method: "PUT",
    headers: { Authorization: `Basic ${btoa("guest:guest")}` },
    body: JSON.stringify({ durable: true, arguments: args }),
  });
  assert.equal(response.status, 201);
}

test("a node that is slow with a list is not called dead", async () => {
  await show(page, "replication");
  await eventually(verdicts(page), allSafe);
  let release;
  const released = new Promise((resolve) => (release = resolve));
  await page.route("**/api/replication/**", (route) => released.then(() => route.continue()));
  await seesNothingVouchedFor(page, "Waiting for a newer answer.");
  assert.doesNotMatch(await main.innerText(), /does not answer/);
  release();
  await page.unrouteAll({ behavior: "wait" });
  await eventually(verdicts(page), allSafe);
});

test("a paused node vouches for nothing, and its clients are not taken for closed", async (t) => {
  const [channel, list] = await Promise.all([openOn(nodes[1], "channels"), openOn(nodes[1], "connections")]);
  await channel.locator("tbody a").first().click();
  await sees(channel, "Unconfirmed");
  await show(page, "connections");
  await follow(main, "far-away");
  await heading(main, "far-away");
  await eventually(verdicts(onVictim), allSafe);

  process.kill(victim.pid, "SIGSTOP");
  t.after(() => process.kill(victim.pid, "SIGCONT"));
  await seesNothingVouchedFor(onVictim, `Node ${victim.name} does not answer.`);
  await sees(main, "Its node does not answer");
  await sees(channel, "Its node does not answer");
  await sees(list, "None on the nodes that answer");
  await Promise.all([channel.close(), list.close()]);
  await page.reload();
  await sees(main, "Its node may be one that does not answer");

  process.kill(victim.pid, "SIGCONT");
  await heading(main, "far-away");
  await eventually(verdicts(onVictim), allSafe);
});

test("a node that is cut off does not take the majority for down", async (t) => {
  const heal = () => fetch(process.env.PARTITION_URL, { method: "DELETE" });
  await show(page, "replication");
  await eventually(verdicts(page), allSafe);
  await fetch(process.env.PARTITION_URL, { method: "PUT" });
  t.after(heal);
  await seesNothingVouchedFor(page, "This node is out of touch with a majority of the cluster.");
  await eventually(() => main.getByText("and cannot tell.").count(), 3);
  await eventually(verdicts(onVictim), ["Down", "Do not stop", "Do not stop"]);

  await heal();
  await eventually(verdicts(page), allSafe);
});

test("see a node die, and its queues carry on, one of them for stomp.js", async () => {
  await show(page, "replication");
  await sees(main, "Can lose 1 node");
  assert.equal((await pastDepths()).length, 13);
  await eventually(verdicts(onVictim), allSafe);

  await declareOn(victim, "only-there", { "x-quorum-initial-group-size": 1 });
  await declareOn(victim, "relayed");
  await eventually(async () => (await api("GET", queuePath("relayed"))).leader, victim.name);
  // Only a queue that is older than the latest sample has a past to lose.
  const declared = Date.now();
  const latestSample = async () =>
    (await api("GET", `${queuePath("relayed")}?lengths_age=5`)).messages_details.samples?.[0].timestamp;
  await eventually(async () => (await latestSample()) > declared, true);
  await relayThrough(
    { destination: "/queue/relayed", publisherUrl: nodes[0].webStompUrl, consumerUrl: nodes[1].webStompUrl },
    () => process.kill(victim.pid, "SIGKILL"),
  );
  await seesNothingVouchedFor(onVictim, `Node ${victim.name} does not answer.`);
  await onVictim.close();
  await sees(main, `Node ${victim.name} does not answer.`);
  await eventually(verdicts(page), ["Do not stop", "Do not stop", "Down"]);
  await sees(main.getByRole("row", { name: "relayed" }), "No node to spare");
  await eventually(lagOf("relayed"), "unknown");

  // What the dead node has counted is a gap, and "survivor" has held its message throughout.
  assert.ok(!(await pastDepths()).includes(0));
  for (const view of ["", "vhosts/%2F", "queues/%2F/relayed"]) {
    await show(page, view);
    await sees(depthChart(page), /The past is unknown|Unknown before/);
  }
  await show(page, "exchanges/%2F/amq.fanout");
  await sees(main, /The past is unknown|Unknown before/);

  await show(page, "nodes");
  await sees(main.getByRole("row", { name: victim.name }), "Down");
  await show(page, "queues/%2F/survivor/messages");
  await sees(main, "still here");
});

test("revive a queue whose only node is down", async () => {
  await show(page, "queues/%2F/only-there");
  await sees(main, `The queue is kept on one node, and ${victim.name} is down.`);
  await main.getByRole("button", { name: "Revive" }).click();
  const dialog = page.getByRole("dialog");
  await sees(dialog, "1 queue is left alone.");
  assert.ok(await dialog.getByRole("button", { name: "Revive" }).isDisabled());

  await dialog.getByLabel("Give up nodes that are down").check();
  await dialog.getByLabel("Start empty if no copy is left").check();
  await dialog.getByRole("button", { name: "Check" }).click();
  await sees(dialog, "All its messages are lost.");
  await dialog.getByRole("button", { name: "Revive 1 queue" }).click();
  await sees(main, "The queue is empty.");
});

test("see a queue lose its majority, and its depth become unknown", async () => {
  process.kill(nodes[1].pid, "SIGKILL");
  await show(page, "queues/%2F/survivor");
  await sees(main, "The queue has no majority: it needs 2 of its 3 nodes");
  await sees(main, "This node is out of touch with a majority of the cluster.");
  assert.equal(
    await main
      .getByRole("link", { name: /^Ready/ })
      .locator("strong")
      .textContent(),
    "unknown",
  );
  await sees(main, "When it stopped, it held 1 message.");
  await show(page, "queues?q=survivor");
  await sees(main.getByRole("row", { name: "survivor" }), "Stopped");
  await sees(main.getByRole("row", { name: "survivor" }), "last known 1");
});

test("lag is unknown without a majority", async () => {
  const answer = await page.request.get(`${nodes[0].url}api/replication/queues?name=survivor&page=1`);
  assert.equal((await answer.json()).items[0].max_lag, null);
  await show(page, "replication");
  await eventually(lagOf("survivor"), "unknown");
});

test("logging out without a majority gets one answer", async () => {
  await press(page, "Log out");
  await heading(page, "Log in to Warren");
  await sees(page, "You are logged out of this browser.");
  await sees(page, "a copy of the session's cookie may stay valid");
  assert.doesNotMatch(await page.locator("body").innerText(), /still logged in|session has ended/);
  assert.deepEqual(await page.context().cookies(), []);
});
