// Sends and receives with the gRPC SDK, and prints what it saw as "@name: words".
// Arguments: endpoint, access key, secret key, and "tls" for TLS.
// Input says that the master has been killed.
import { setTimeout as sleep } from "node:timers/promises";
import { Producer, SimpleConsumer } from "rocketmq-client-nodejs";

const HIDDEN_MS = 2000;
const topic = "Orders";
const [endpoints, accessKey, accessSecret, tls] = process.argv.slice(2);
const sessionCredentials = { accessKey, accessSecret };
const sslEnabled = tls === "tls";
// A busy machine can outlast the default of 3 s.
const options = { endpoints, namespace: "", sessionCredentials, sslEnabled, requestTimeout: 30000 };
const report = (name, ...words) => console.log(`@${name}: ${words.join(" ")}`);

const producer = new Producer({ ...options, topics: [topic] });
const consumer = new SimpleConsumer({
  ...options,
  consumerGroup: "billing",
  subscriptions: new Map([[topic, "*"]]),
  awaitDuration: 1000,
});

async function sendOne() {
  const fields = { tag: "paid", keys: ["order-1"], properties: new Map([["city", "Zürich"]]) };
  const receipt = await producer.send({ topic, body: Buffer.from("first"), ...fields });
  let got;
  while (!got) [got] = await consumer.receive(1, HIDDEN_MS);
  await consumer.ack(got);
  const hasSameId = got.messageId === receipt.messageId;
  report("normal", got.body, got.tag, got.keys, got.properties.get("city"), hasSameId);
}

async function sendWithoutTheRight() {
  const sending = producer.send({ topic: "Secrets", body: Buffer.from("x") });
  report("forbidden", await sending.catch((error) => error.name));
}

async function receiveInto(received) {
  for (;;) {
    try {
      for (const got of await consumer.receive(32, HIDDEN_MS)) {
        received.add(String(got.body));
        await consumer.ack(got);
      }
    } catch (error) {
      console.log(`receive failed: ${error}`);
      await sleep(20);
    }
  }
}

async function sendThroughAKill() {
  let isKilled = false;
  process.stdin.once("data", () => (isKilled = true));
  const received = new Set();
  const acknowledged = [];
  receiveInto(received);
  for (let number = 0, afterKill = 0; afterKill < 20; number++) {
    const isAfterKill = isKilled;
    try {
      await producer.send({ topic, body: Buffer.from(String(number)) });
      acknowledged.push(String(number));
      if (isAfterKill) afterKill++;
    } catch (error) {
      console.log(`send failed: ${error}`);
    }
    if (received.size > 0 && number % 10 === 0) report("flowing", number);
    await sleep(20);
  }
  while (!acknowledged.every((body) => received.has(body))) await sleep(20);
  report("failover", ...acknowledged);
}

await producer.startup();
await consumer.startup();
await sendOne();
await sendWithoutTheRight();
await sendThroughAKill();
