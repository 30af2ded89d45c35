import assert from "node:assert/strict";
import { readFile } from "node:fs/promises";
import { test } from "node:test";
import { show } from "../chromium.js";
import { declare, main, nodes, page, sees } from "../harness.js";
import { newStompTab } from "../stomp.js";

test("run the first example of the page on WebSocket", async () => {
  const usualUrl = "ws://localhost:15874/ws";
  const text = await readFile(new URL("../../../docs/websocket.md", import.meta.url), "utf8");
  const [, example] = text.match(/^```js\n(.*?)^```/ms);
  assert.ok(example.includes(usualUrl));

  const tab = await newStompTab();
  const printed = tab.waitForEvent("console", (line) => line.type() === "log");
  await tab.addScriptTag({ type: "module", content: example.replaceAll(usualUrl, nodes[1].webStompUrl) });
  assert.equal((await printed).text(), "Hello");
  await tab.close();
});

test("see in which protocol a message came", async () => {
  await declare("greetings");
  const tab = await newStompTab();
  await tab.evaluate(async (brokerURL) => {
    const { Client } = await import("@stomp/stompjs");
    const client = new Client({ brokerURL, connectHeaders: { login: "guest", passcode: "guest" } });
    const headers = { "amqp-message-id": "greeting-1", receipt: "sent" };
    client.onConnect = () => client.publish({ destination: "/amq/queue/greetings", body: "from a page", headers });
    client.activate();
    await new Promise((resolve) => (client.onUnhandledReceipt = resolve));
  }, nodes[1].webStompUrl);
  await tab.close();

  await show(page, "queues/%2F/greetings/messages");
  await main.locator(".message-row button").click();
  await sees(main.locator(".message-detail"), "STOMP");
  await main.getByRole("link", { name: "Trace this message" }).click();
  await sees(main, "with key greetings · in STOMP");
});
