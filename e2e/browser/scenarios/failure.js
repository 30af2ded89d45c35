import assert from "node:assert/strict";
import { test } from "node:test";
import { show } from "../chromium.js";
import { api, declare, eventually, main, nodes, page, publish, queuePath, sees } from "../harness.js";
import { relayThrough } from "../stomp.js";

/** Declares a durable queue through a node, which then leads it. */
async function declareOn(node, queue, args = {}) {
  const response = await fetch(`${node.url}api/${queuePath(queue)}`, {
    method: "PUT",
    headers: { Authorization: `Basic ${btoa("guest:guest")}` },
    body: JSON.stringify({ durable: true, arguments: args }),
  });
  assert.equal(response.status, 201);
}

test("see a node die, and its queues carry on, one of them for stomp.js", async () => {
  const victim = nodes[2];
  await declare("survivor");
  await publish("survivor", "still here");
  const badges = () => main.locator(".columns .card > header .badge").allTextContents();
  await show(page, "replication?q=survivor");
  await eventually(badges, ["Safe to stop", "Safe to stop", "Safe to stop"]);
  await sees(main, "Can lose 1 node");

  await declareOn(victim, "only-there", { "x-quorum-initial-group-size": 1 });
  await declareOn(victim, "relayed");
  await eventually(async () => (await api("GET", queuePath("relayed"))).leader, victim.name);
  await relayThrough(
    { destination: "/queue/relayed", publisherUrl: nodes[0].webStompUrl, consumerUrl: nodes[1].webStompUrl },
    () => process.kill(victim.pid, "SIGKILL"),
  );
  await sees(main, `Node ${victim.name} is down.`);
  await eventually(badges, ["Do not stop", "Do not stop", "Down"]);
  await sees(main.getByRole("row", { name: "survivor" }), "No node to spare");

  await show(page, "nodes");
  await sees(main.getByRole("row", { name: victim.name }), "Down");
  await show(page, "queues/%2F/survivor/messages");
  await sees(main, "still here");
});

test("revive a queue whose only node is down", async () => {
  await show(page, "queues/%2F/only-there");
  await sees(main, `The queue is kept on one node, and ${nodes[2].name} is down.`);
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
  assert.equal(await main.getByRole("link", { name: /^Ready/ }).locator("strong").textContent(), "unknown");
  await sees(main, "When it stopped, it held 1 message.");
  await show(page, "queues?q=survivor");
  await sees(main.getByRole("row", { name: "survivor" }), "Stopped");
  await sees(main.getByRole("row", { name: "survivor" }), "last known 1");
});
