// Sends each line of its input through a queue with amqplib, and prints what comes out.
// Usage: node amqplib_relay.js QUEUE PUBLISHER_URL CONSUMER_URL
import { createInterface } from "node:readline";
import amqp from "amqplib";

const [queue, publisherUrl, consumerUrl] = process.argv.slice(2);
const end = "end";

async function publish() {
  const connection = await amqp.connect(publisherUrl);
  const channel = await connection.createConfirmChannel();
  await channel.assertQueue(queue, { durable: true });
  const stopIfNacked = (error) => {
    if (error) throw error;
  };
  for await (const line of createInterface({ input: process.stdin })) {
    channel.sendToQueue(queue, Buffer.from(line), { persistent: true }, stopIfNacked);
  }
  channel.sendToQueue(queue, Buffer.alloc(0), { persistent: true, type: end }, stopIfNacked);
  await channel.waitForConfirms();
  await connection.close();
}

async function consume() {
  const connection = await amqp.connect(consumerUrl);
  const channel = await connection.createChannel();
  await channel.assertQueue(queue, { durable: true });
  await channel.prefetch(20);
  await new Promise((resolve, reject) => {
    channel
      .consume(queue, (message) => {
        if (message === null) return reject(new Error("the broker cancelled the consumer"));
        if (message.properties.type === end) resolve();
        else console.log(message.content.toString());
        channel.ack(message);
      })
      .catch(reject);
  });
  await channel.close();
  await connection.close();
}

await Promise.all([publish(), consume()]);
