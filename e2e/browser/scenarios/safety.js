import assert from "node:assert/strict";
import { test } from "node:test";
import { logIn, show } from "../chromium.js";
import {
  api,
  bodies,
  declare,
  dialog,
  fill,
  follow,
  heading,
  main,
  newTab,
  nodes,
  page,
  planted,
  press,
  publish,
  queuePath,
  sees,
} from "../harness.js";

test("a queue, a header and a body made of HTML and script are text", async () => {
  const name = `<img src=x onerror="alert('name')"></script>/?#%`;
  const header = `"><svg onload=alert(2)>`;
  const text = `<script>alert(1)</script><b id="planted">bold</b>&amp;`;
  await declare(name);
  await api("POST", `bindings/%2F/e/amq.direct/q/${encodeURIComponent(name)}`, { routing_key: header });
  await publish(name, text, { properties: { content_type: "text/html", headers: { [header]: header } } });

  await show(page, "queues");
  await follow(main, name);
  await heading(page, name);
  await main.getByRole("link", { name: /^Messages/ }).click();
  await main.locator(".message-row button").click();
  assert.equal(await main.getByRole("region", { name: "Body" }).textContent(), text);
  assert.equal(await main.getByText(header, { exact: true }).count(), 2);
  assert.equal(await page.title(), `${name} · Warren`);
  await press(main, "Delete");
  await sees(dialog, `Delete queue “${name}”?`);
  assert.equal(await planted(), 0);
  await press(dialog, "Cancel");

  await main.getByRole("link", { name: "Map" }).click();
  await main.locator(".map-node").getByText(name, { exact: true }).waitFor();
  await sees(main.locator(".edge text"), header);
  assert.equal(await planted(), 0);
});

test("a login holds on every node, is hidden from scripts, and ends on all", async (t) => {
  await api("PUT", "users/visitor", { password: "secret", tags: "management" });
  const tab = await newTab();
  t.after(() => tab.close());
  await fill(tab, "Username", "visitor");
  await fill(tab, "Password", "wrong");
  await press(tab, "Log in");
  await tab.getByRole("alert").waitFor();
  await logIn(tab, "visitor", "secret");

  const cookies = await tab.context().cookies();
  assert.deepEqual(
    cookies.map(({ httpOnly, sameSite }) => ({ httpOnly, sameSite })),
    [{ httpOnly: true, sameSite: "Strict" }],
  );
  await tab.goto(nodes[2].url);
  await sees(tab, `seen from ${nodes[2].name}`);

  await press(tab, "Log out");
  await heading(tab, "Log in to Warren");
  const replayed = await fetch(`${nodes[0].url}api/whoami`, {
    headers: { Cookie: `${cookies[0].name}=${cookies[0].value}` },
  });
  assert.equal(replayed.status, 401);
});

test("a monitoring user can look, and fails to change anything", async (t) => {
  await api("PUT", "users/watcher", { password: "secret", tags: "monitoring" });
  await api("PUT", "permissions/%2F/watcher", { configure: "", write: "", read: "" });
  await declare("ledger");
  await publish("ledger", "entry");
  const before = await api("GET", "definitions");
  const tab = await newTab();
  t.after(() => tab.close());
  await logIn(tab, "watcher", "secret");

  for (const [view, ...buttons] of [
    ["queues", "New queue"],
    ["queues/%2F/ledger", "Publish", "Purge", "Delete"],
    ["exchanges", "New exchange"],
    ["bindings", "New binding"],
    ["policies", "New policy"],
    ["vhosts/%2F", "Edit", "Delete"],
    ["nodes", "Rebalance"],
    [`nodes/${nodes[1].name}`, "Drain"],
  ]) {
    await show(tab, view);
    for (const name of buttons) {
      const button = tab.getByRole("button", { name, exact: true });
      await button.press("Enter");
      const why = await button.getAttribute("title");
      assert.match(why, /^You have no \w+ permission|^This needs the tag/, `${name} in ${view}`);
      await sees(tab.locator(".toast"), why);
      assert.equal(await tab.getByRole("dialog").count(), 0);
    }
  }
  for (const view of ["users", "queues/%2F/ledger/messages"]) {
    await tab.goto(`${nodes[0].url}#/${view}`);
    await sees(tab, "You may not see this");
  }

  // The buttons are a courtesy. It is the node that refuses.
  for (const [method, path, body] of [
    ["PUT", queuePath("mine"), { durable: true }],
    ["DELETE", queuePath("ledger")],
    ["DELETE", `${queuePath("ledger")}/contents`],
    ["POST", `${queuePath("ledger")}/action`, { verb: "discard", all: true }],
    [
      "POST",
      "exchanges/%2F/amq.default/publish",
      { routing_key: "ledger", payload: "", payload_encoding: "string", properties: {} },
    ],
    ["POST", "bindings/%2F/e/amq.direct/q/ledger", {}],
    ["PUT", "policies/%2F/mine", { pattern: "", definition: { "max-length": 0 } }],
    ["PUT", "users/watcher", { password: "secret", tags: "administrator" }],
    ["POST", "definitions", { vhosts: [{ name: "mine" }] }],
    ["POST", `nodes/${nodes[1].name}/drain`],
  ]) {
    const call = { url: `api/${path}`, method, body: JSON.stringify(body), headers: { "X-Requested-With": "fetch" } };
    const answer = await tab.evaluate(async ({ url, ...options }) => {
      const response = await fetch(url, options);
      return [response.status, (await response.json()).error];
    }, call);
    assert.deepEqual(answer, [401, "not_authorised"], `${method} ${path}`);
  }
  assert.deepEqual(await api("GET", "definitions"), before);
  assert.deepEqual(await bodies("ledger"), ["entry"]);
});
