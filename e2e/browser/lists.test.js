import assert from "node:assert/strict";
import { test } from "node:test";
import { show } from "./chromium.js";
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
  publish,
  queuePath,
  sees,
} from "./harness.js";

const listed = () => main.locator("tbody td:first-child a").allTextContents();
const focused = () => page.evaluate(() => document.activeElement.closest("tr") && document.activeElement.textContent);
const numbered = (n) => Array.from({ length: n }, (_, i) => String(i + 1));

test("the focus stays with its row, and goes to no other", async () => {
  for (const queue of ["line-a", "line-b", "line-c"]) await declare(queue);
  await show(page, "queues?q=line-");
  await eventually(listed, ["line-a", "line-b", "line-c"]);
  await main.getByRole("link", { name: "line-a" }).focus();
  // A new order moves all rows but one, so each end has its turn.
  await show(page, "queues?q=line-&sort=name&desc=true");
  await eventually(listed, ["line-c", "line-b", "line-a"]);
  assert.equal(await focused(), "line-a");
  await show(page, "queues?q=line-");
  await eventually(listed, ["line-a", "line-b", "line-c"]);
  assert.equal(await focused(), "line-a");

  await api("DELETE", queuePath("line-a"));
  await eventually(listed, ["line-b", "line-c"]);
  assert.equal(await focused(), null);
});

test("names sort without regard to case, and states by what is shown", async () => {
  for (const queue of ["kind-a", "kind-B", "kind-c", "kind-D"]) await declare(queue);
  for (const queue of ["kind-a", "kind-c"]) await publish(queue, "nobody consumes this");
  await show(page, "queues");
  await fill(main, "Search queues", " kind- ");
  await eventually(() => main.locator("tbody .name").allTextContents(), ["kind-a", "kind-B", "kind-c", "kind-D"]);
  await press(main, "State");
  await eventually(listed, ["kind-B", "kind-D", "kind-a", "kind-c"]);
  await fill(main, "Search queues", "kind- Stuck");
  await eventually(listed, ["kind-a", "kind-c"]);
});

test("each text in a row finds that row", async () => {
  await declare("traits", { "x-queue-type": "quorum", "x-retain": "1h", "x-ordered-by": "routing-key" });
  await api("PUT", "exchanges/%2F/sorter", { type: "headers", internal: true });
  await api("POST", "bindings/%2F/e/sorter/q/traits", { arguments: { colour: "red" } });
  await api("PUT", "policies/%2F/short", { pattern: "^none$", definition: { "max-length": 7 } });
  await api("PUT", "users/nobody", { password_hash: "", tags: [] });
  await api("PUT", "permissions/%2F/nobody", { configure: "", write: "^w", read: "^r" });
  await api("PUT", "parameters/federation-upstream/%2F/far", { value: { uri: "amqp://", "max-hops": 2 } });
  const shovel = { "src-uri": "amqp://", "src-queue": "traits", "dest-uri": "amqp://", "dest-queue": "line-b" };
  await api("PUT", "parameters/shovel/%2F/carrier", { value: shovel });
  await eventually(async () => (await api("GET", "links")).map(({ state }) => state), ["running"]);

  const paths = {
    queues: "queues?diagnose=true&",
    exchanges: "exchanges?",
    bindings: "bindings?implicit=false&",
    connections: "connections?",
    channels: "channels?",
    consumers: "consumers?",
    policies: "policies?",
    users: "users?",
    permissions: "permissions?",
    vhosts: "vhosts?",
    nodes: "nodes?",
    replication: "replication/queues?",
    links: "links?",
    "links?show=upstreams": "parameters/federation-upstream?",
    mqtt: "mqtt/sessions?",
    "mqtt?list=retained": "mqtt/retained?",
    audit: "audit?",
  };
  const missed = [];
  for (const [view, path] of Object.entries(paths)) {
    await show(page, view);
    await main.locator("tbody tr").first().waitFor();
    for (const text of await main.locator("table").first().evaluate(rowTexts)) {
      const found = await api("GET", `${path}search=${encodeURIComponent(text)}`);
      if (!found.length) missed.push(`${view}: ${text}`);
    }
    assert.deepEqual(await api("GET", `${path}search=nowhere-to-be-seen`), []);
  }
  assert.deepEqual(missed, []);
});

/** Runs in the page, and gives the text of each row without its figures and times. */
function rowTexts(table) {
  const timed = ["When", "Expires", "Stored"];
  const headings = [...table.tHead.rows[0].cells].map((cell) => cell.textContent.trim());
  return [...table.tBodies[0].rows].map((row) =>
    [...row.cells]
      .filter((cell, i) => !cell.matches(".number, .buttons") && !timed.includes(headings[i]))
      .map((cell) => cell.innerText.replace(/\b(for|Left) (now|\d.*)/, "").replace(/"\d+ (d|h|min|s)"/g, " "))
      .join(" ")
      .replaceAll(",", " "),
  );
}

test("an error is found by what it shows, and leads on when its client has gone", async () => {
  const [{ node, client }] = (await api("GET", "errors")).filter(({ code }) => code === 406);
  await api("DELETE", `connections/${encodeURIComponent(client.connection)}`);
  await show(page, "errors");
  await fill(main, "Search errors", "403 ACCESS_REFUSED");
  await sees(main, "No errors match");
  await fill(main, "Search errors", `406 PRECONDITION_FAILED on ${node} `);
  await follow(main, "old-reports");
  await sees(main, "This connection has closed.");
  await sees(main, "406 PRECONDITION_FAILED");
  await follow(main, "Connections of “old-reports”");
  await heading(page, "Connections");
  await eventually(listed, ["old-reports"]);
});

test("a count leads to its messages, which show their IDs", async () => {
  const ids = () => main.locator(".message-id").allTextContents();
  for (const [view, count] of [
    ["queues/%2F/mail", /^Delayed\s*2/],
    ["queues/%2F/mail", /^Messages\s*2/],
    ["queues?q=mail", /^2$/],
  ]) {
    await show(page, view);
    await main.getByRole("link", { name: count }).click();
    await eventually(ids, ["ID mail-1", "ID mail-2"]);
  }
});

test("ticks hold across pages, and Replay is offered for a dead letter on another", async () => {
  await declare("pile");
  await declare("source", { "x-dead-letter-exchange": "", "x-dead-letter-routing-key": "pile", "x-message-ttl": 0 });
  for (const body of numbered(26)) await publish("pile", body);
  await publish("source", "dead");
  await eventually(() => bodies("pile"), [...numbered(26), "dead"]);

  await show(page, "queues/%2F/pile/messages");
  await main.getByRole("button", { name: "Replay all" }).waitFor();
  await main.getByLabel("Choose message 1", { exact: true }).check();
  await press(main, "Next page");
  await sees(main, "1 chosen, 1 not on this page");
  assert.equal(await main.getByRole("button", { name: "Discard all" }).count(), 0);
  await main.getByLabel("Choose message 26").check();
  await press(main, "Discard 2");
  await confirm("Discard");
  await eventually(() => bodies("pile"), [...numbered(25).slice(1), "dead"]);
  await sees(main, "Discarded 2 messages.");

  // Nor does a tick turn into all when a consumer takes its message.
  await press(main, "First page");
  await main.getByLabel("Choose message 1", { exact: true }).check();
  await api("POST", `${queuePath("pile")}/get`, { count: 1, ackmode: "ack_requeue_false", encoding: "auto" });
  await press(main, "Refresh");
  await sees(main, "1 chosen, 1 not on this page");
  await press(main, "Clear");
  await sees(main, "None chosen");
});
