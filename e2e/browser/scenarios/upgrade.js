import assert from "node:assert/strict";
import { test } from "node:test";
import { show } from "../chromium.js";
import { api, main, nodes, page, sees } from "../harness.js";

test("see the feature level, and the nodes that an upgrade has left behind", async () => {
  const { feature_level: level } = await api("GET", "overview");
  await show(page, "nodes");
  await sees(main, `The cluster is at feature level ${level}`);
  assert.equal(await main.getByText("An upgrade is unfinished.").count(), 0);

  // One binary knows one level, so the first node's is raised on its way to the page.
  const members = await api("GET", "nodes");
  members.find(({ name }) => name === nodes[0].name).highest_feature_level++;
  await page.route("**/api/nodes", (route) => route.fulfill({ json: members }));
  const note = `The cluster takes feature level ${level + 1} once you upgrade “${nodes[1].name}” and “${nodes[2].name}”.`;
  await sees(main, note);
  await show(page, "");
  await sees(main, note);
  await page.unrouteAll();
});
