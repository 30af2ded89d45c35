// A page that has @stomp/stompjs, as an application would serve it: from another port than the broker's.
import assert from "node:assert/strict";
import { once } from "node:events";
import { readFile } from "node:fs/promises";
import { createServer } from "node:http";
import { after } from "node:test";
import { newTab } from "./harness.js";

const library = new URL("node_modules/@stomp/stompjs/esm6/", import.meta.url);
const html = `<!doctype html><script type="importmap">{ "imports": { "@stomp/stompjs": "/index.js" } }</script>`;

const server = createServer(async ({ url }, response) => {
  if (url === "/") return response.setHeader("Content-Type", "text/html").end(html);
  const script = await readFile(new URL(`.${url}`, library)).catch(() => null);
  response.writeHead(script ? 200 : 404, { "Content-Type": "text/javascript" }).end(script);
});
await once(server.listen(0, "127.0.0.1"), "listening");
after(() => server.close());

export const newStompTab = () => newTab(`http://127.0.0.1:${server.address().port}/`);

/**
 * Runs in the page. It sends numbers through a queue, with some always on their way.
 * @param {{ destination: string, publisherUrl: string, consumerUrl: string }} route
 */
async function startRelay({ destination, publisherUrl, consumerUrl }) {
  const inFlight = 30;
  const { Client } = await import("@stomp/stompjs");
  const relay = (globalThis.relay = { sent: 0, receipts: 0, received: [], stopped: false });
  /** @param {string} brokerURL */
  const connect = (brokerURL) =>
    new Promise((resolve, reject) => {
      const client = new Client({
        brokerURL,
        connectHeaders: { login: "guest", passcode: "guest" },
        reconnectDelay: 0,
        onConnect: () => resolve(client),
        onWebSocketError: () => reject(new Error(`cannot connect to ${brokerURL}`)),
        onStompError: (frame) => reportError(new Error(frame.headers.message)),
        onUnhandledReceipt: () => relay.receipts++,
      });
      client.activate();
    });
  const [publisher, consumer] = await Promise.all([connect(publisherUrl), connect(consumerUrl)]);

  function send() {
    const body = String(relay.sent++);
    publisher.publish({ destination, body, headers: { persistent: "true", receipt: body } });
  }
  /** @param {import("@stomp/stompjs").IMessage} message */
  function receive(message) {
    relay.received.push(Number(message.body));
    message.ack();
    if (!relay.stopped) send();
  }
  consumer.subscribe(destination, receive, { ack: "client-individual", "prefetch-count": "20" });
  for (let i = 0; i < inFlight; i++) send();
}

/**
 * Checks that each message passes through a queue once and in order, before, during and after a failure.
 * @param {{ destination: string, publisherUrl: string, consumerUrl: string }} route
 * @param {() => void} fail
 */
export async function relayThrough(route, fail) {
  const tab = await newStompTab();
  /** Waits for messages that are sent after the call. */
  const advance = async () =>
    tab.waitForFunction((sent) => relay.received.length > sent + 100, await tab.evaluate(() => relay.sent));

  await tab.evaluate(startRelay, route);
  await advance();
  fail();
  await advance();
  const sent = await tab.evaluate(() => {
    relay.stopped = true;
    return relay.sent;
  });
  await tab.waitForFunction((all) => relay.receipts >= all && relay.received.length >= all, sent);
  assert.deepEqual(await tab.evaluate(() => relay.received), [...Array(sent).keys()]);
  await tab.close();
}
