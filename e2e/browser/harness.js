// What the scenarios share: one browser, a tab that is logged in as guest, and the API to set the scene with.
import assert from "node:assert/strict";
import { after, afterEach } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { isDeepStrictEqual } from "node:util";
import { launch, logIn, openTab, waitTimeout } from "./chromium.js";

if (!process.env.CONSOLE_NODES) throw new Error("These scenarios need a cluster. Run them with `make test-browser`.");

/** Each has a name, a url, a webStompUrl and a pid. */
export const nodes = JSON.parse(process.env.CONSOLE_NODES);

const browser = await launch();
const faults = [];
afterEach(() => assert.deepEqual(faults.splice(0), []));
after(() => browser.close());

/** Opens the console, or another page, in a tab with cookies of its own. */
export async function newTab(url = nodes[0].url) {
  const tab = await openTab(browser, faults, { reducedMotion: "reduce" });
  await tab.goto(url);
  return tab;
}

export const page = await newTab();
await logIn(page, "guest", "guest");

export const main = page.locator("main");
export const dialog = page.getByRole("dialog");

export const press = (scope, name) => scope.getByRole("button", { name, exact: true }).click();
export const follow = (scope, name) => scope.getByRole("link", { name, exact: true }).click();
export const fill = (scope, label, text) => scope.getByLabel(label, { exact: true }).fill(text);
export const sees = (scope, text) => scope.getByText(text).first().waitFor();
export const heading = (scope, name) => scope.getByRole("heading", { level: 1, name, exact: true }).waitFor();

/** Presses a dialog's button, and waits until its work is done. */
export async function confirm(name) {
  await press(dialog, name);
  await dialog.waitFor({ state: "detached" });
}

/** Calls the API of another node than the one that the tab shows, if there is one. */
export async function api(method, path, body) {
  const headers = { Authorization: `Basic ${btoa("guest:guest")}` };
  const response = await fetch(`${(nodes[1] ?? nodes[0]).url}api/${path}`, { method, headers, body: JSON.stringify(body) });
  const text = await response.text();
  assert.ok(response.ok, `${method} ${path}: ${response.status} ${text}`);
  return text && JSON.parse(text);
}

export const queuePath = (name) => `queues/%2F/${encodeURIComponent(name)}`;

export const declare = (queue, args = {}) => api("PUT", queuePath(queue), { durable: true, arguments: args });

export const publish = (queue, payload, more = {}) =>
  api("POST", "exchanges/%2F/amq.default/publish", {
    routing_key: queue,
    payload,
    payload_encoding: "string",
    properties: {},
    ...more,
  });

export const bodies = async (queue, state = "ready") =>
  (await api("GET", `${queuePath(queue)}/messages?state=${state}`)).messages.map(({ payload }) => payload);

/** Counts the elements that hostile names and bodies would have made, had they been taken for markup. */
export const planted = () => page.locator("#planted, img[onerror], svg[onload], body script").count();

/** The text of each row of the page's table, with single spaces. */
export const rows = async () =>
  (await main.locator("tbody tr").allInnerTexts()).map((text) => text.replace(/\s+/g, " ").trim());

/** Reads until it gets what is wanted. */
export async function eventually(read, wanted) {
  const deadline = Date.now() + waitTimeout;
  let got;
  while (!isDeepStrictEqual((got = await read()), wanted) && Date.now() < deadline) await sleep(50);
  assert.deepEqual(got, wanted);
}
