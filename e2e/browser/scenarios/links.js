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
  sees,
} from "../harness.js";

const row = (name) => main.getByRole("row", { name });
const stateOf = async (name) => (await api("GET", "links")).find((link) => link.name === name)?.state;

test("add a shovel, see it on the map, and pause, edit, start and delete it", async () => {
  const name = "<b id=planted>east</b>";
  await Promise.all(["outbound", "inbound", "inbound.2"].map((queue) => declare(queue)));
  await publish("outbound", "first");

  await show(page, "links");
  await sees(main, "No links");
  await press(main, "New shovel");
  await fill(dialog, "Name", name);
  await fill(dialog, "Source queue", "outbound");
  await fill(dialog, "Destination queue", "inbound");
  await confirm("Save shovel");
  await sees(row(name), "Running");
  await eventually(() => bodies("inbound"), ["first"]);

  await show(page, "map?queue=outbound");
  await sees(main.locator(".edge.link"), "running");
  await sees(main.locator(".map-node"), "inbound");
  assert.equal(await planted(), 0);
  await sees(main.locator(".edge.link"), name);
  await main.locator(".edge.link text").first().click();
  await heading(page, "Links");

  await press(row(name), `Pause ${name}`);
  await confirm("Pause shovel");
  await sees(row(name), "Paused");
  await eventually(async () => (await api("GET", queuePath("outbound"))).consumers, 0);
  await publish("outbound", "second");
  await press(row(name), `Edit ${name}`);
  await fill(dialog, "Destination queue", "inbound.2");
  await confirm("Save shovel");
  await sees(row(name), "inbound.2");
  await press(row(name), `Start ${name}`);
  await confirm("Start shovel");
  await eventually(() => bodies("inbound.2"), ["second"]);

  await press(row(name), `Restart ${name}`);
  await confirm("Restart link");
  await eventually(() => stateOf(name), "running");
  await press(row(name), `Delete ${name}`);
  await confirm("Delete shovel");
  await sees(main, "No links");
});

test("an upstream that refuses its login shows on the overview, and never with its password", async () => {
  const password = "wr0ng-password";
  const { port } = (await api("GET", "overview")).listeners.find(({ protocol }) => protocol === "amqp");
  await api("PUT", "exchanges/%2F/news", { type: "topic", durable: true });

  await show(page, "links?show=upstreams");
  await press(main, "New upstream");
  await fill(dialog, "Name", "west");
  await fill(dialog, "URI", `amqp://guest:${password}@127.0.0.1:${port}`);
  await confirm("Save upstream");
  await sees(row("west"), `127.0.0.1:${port}`);
  assert.ok(!(await page.content()).includes(password));

  await show(page, "policies");
  await press(main, "New policy");
  await fill(dialog, "Name", "federate");
  await fill(dialog, "Pattern", "^news$");
  await dialog.getByLabel("Applies to").selectOption("exchanges");
  await dialog.getByLabel("Add a known setting").selectOption("federation-upstream");
  await fill(dialog, "Value of federation-upstream", "west");
  await confirm("Save policy");
  await eventually(() => stateOf("west"), "down");

  await show(page, "");
  await main.getByRole("link", { name: "Link west is down" }).click();
  await sees(row("west"), "Down");
  assert.ok(!(await page.content()).includes(password));
  await follow(row("west"), "news");
  await heading(page, "news");

  await show(page, "links?show=upstreams");
  await press(row("west"), "Delete west");
  await confirm("Delete upstream");
  await sees(main, "No upstreams");
  await api("DELETE", "policies/%2F/federate");
});
