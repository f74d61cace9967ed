// Default clients under steady traffic, for tests/bench/sdk_failover.py. Argument: the endpoint.
import { setTimeout as sleep } from "node:timers/promises";
import { Producer, SimpleConsumer } from "rocketmq-client-nodejs";

const topic = "Node";
const options = { endpoints: process.argv[2], namespace: "" };
const report = (name, words) => console.log(`@${name}: ${Date.now()} ${words}`);

async function repeat(step) {
  for (let number = 0; ; number++) {
    await step(String(number)).catch((error) => report("failed", error));
    await sleep(10);
  }
}

const producer = new Producer({ ...options, topics: [topic] });
const subscriptions = new Map([[topic, "*"]]);
const consumer = new SimpleConsumer({ ...options, consumerGroup: "simpleNode", subscriptions });
await producer.startup();
await consumer.startup();
repeat(async (body) => {
  await producer.send({ topic, body: Buffer.from(body) });
  report("send", body);
});
repeat(async () => {
  for (const got of await consumer.receive(32, 10000)) {
    report("simple", got.body);
    await consumer.ack(got);
  }
});
