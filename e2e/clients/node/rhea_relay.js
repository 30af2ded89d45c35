// Sends each line of its input through a queue with rhea, in AMQP 1.0, and prints what comes out.
// Usage: node rhea_relay.js QUEUE PUBLISHER_URL CONSUMER_URL
import { on, once } from "node:events";
import { createInterface } from "node:readline";
import rhea from "rhea";

const [queue, publisherUrl, consumerUrl] = process.argv.slice(2);
const address = `/queues/${queue}`;
const end = "end";

for (const failure of ["disconnected", "rejected", "released"]) {
  rhea.on(failure, ({ error }) => {
    throw new Error(failure, { cause: error });
  });
}

/** @param {string} url */
function connect(url) {
  const { hostname, port, username, password } = new URL(url);
  return rhea.connect({ host: hostname, port: Number(port), username, password, reconnect: false });
}

async function publish() {
  const connection = connect(publisherUrl);
  const sender = connection.open_sender(address);
  let unsettled = 0;
  sender.on("accepted", () => unsettled--);
  /** @param {import("rhea").Message} message */
  async function send(message) {
    while (!sender.sendable()) await once(sender, "sendable");
    sender.send({ ...message, durable: true });
    unsettled++;
  }
  for await (const line of createInterface({ input: process.stdin })) await send({ body: line });
  await send({ subject: end, body: "" });
  while (unsettled > 0) await once(sender, "accepted");
  connection.close();
}

async function consume() {
  const connection = connect(consumerUrl);
  const receiver = connection.open_receiver({ source: address, credit_window: 20, autoaccept: false });
  for await (const [{ message, delivery }] of on(receiver, "message")) {
    delivery.accept();
    if (message.subject === end) break;
    console.log(message.body);
  }
  receiver.close();
  await once(receiver, "receiver_close");
  connection.close();
}

await Promise.all([publish(), consume()]);
