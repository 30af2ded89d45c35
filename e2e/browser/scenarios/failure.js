import assert from "node:assert/strict";
import { test } from "node:test";
import { show } from "../chromium.js";
import { declare, eventually, main, nodes, page, publish, sees } from "../harness.js";

test("see a node die, and its queues carry on", async () => {
  const victim = nodes[2];
  await declare("survivor");
  await publish("survivor", "still here");
  const badges = () => main.locator(".columns .card > header .badge").allTextContents();
  await show(page, "replication?q=survivor");
  await eventually(badges, ["Safe to stop", "Safe to stop", "Safe to stop"]);
  await sees(main, "Can lose 1 node");

  process.kill(victim.pid, "SIGKILL");
  await sees(main, `Node ${victim.name} is down.`);
  await eventually(badges, ["Do not stop", "Do not stop", "Down"]);
  await sees(main.getByRole("row", { name: "survivor" }), "No node to spare");

  await show(page, "nodes");
  await sees(main.getByRole("row", { name: victim.name }), "Down");
  await show(page, "queues/%2F/survivor/messages");
  await sees(main, "still here");
});

test("see a queue lose its majority, and its depth become unknown", async () => {
  process.kill(nodes[1].pid, "SIGKILL");
  await show(page, "queues/%2F/survivor");
  await sees(main, "The queue has no majority: it needs 2 of its 3 nodes");
  await sees(main, "This node is out of touch with a majority of the cluster.");
  assert.equal(await main.getByRole("link", { name: /^Ready/ }).locator("strong").textContent(), "unknown");
});
