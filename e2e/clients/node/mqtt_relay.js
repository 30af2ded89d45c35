// Sends each line of its input through a session's queue with MQTT.js, in version 5 at QoS 2, and prints what comes out.
// Usage: node mqtt_relay.js SESSION PUBLISHER_URLS CONSUMER_URLS
// The session is subscribed to the topic of its own name. With several URLs, joined by commas, the library goes on to the next.
import { createInterface } from "node:readline";
import mqtt from "mqtt";

const [session, publisherUrls, consumerUrls] = process.argv.slice(2);
const end = "end";

/**
 * @param {string} clientId
 * @param {string} urls
 */
function connect(clientId, urls) {
  const addresses = urls.split(",").map((url) => new URL(url));
  return mqtt.connect(addresses[0].href, {
    clientId,
    protocolVersion: 5,
    clean: false,
    properties: { sessionExpiryInterval: 3600 },
    servers: addresses.map(({ hostname, port }) => ({ host: hostname, port: Number(port) })),
    reconnectPeriod: addresses.length > 1 ? 100 : 0,
  });
}

/** @param {Error} error */
const report = (error) => console.error(error.message);

async function publish() {
  const client = connect(`${session}-publisher`, publisherUrls).on("error", report);
  const unconfirmed = new Set();
  /** @param {string} payload */
  function send(payload) {
    const completion = client.publishAsync(session, payload, { qos: 2 }).then(() => unconfirmed.delete(completion));
    unconfirmed.add(completion);
  }
  for await (const line of createInterface({ input: process.stdin })) send(line);
  send(end);
  await Promise.all(unconfirmed);
  await client.endAsync();
}

async function consume() {
  const client = connect(session, consumerUrls).on("error", report);
  await new Promise((resolve) =>
    client.on("message", (_, payload) => (String(payload) === end ? resolve() : console.log(String(payload)))),
  );
  await client.endAsync();
}

await Promise.all([publish(), consume()]);
