"""Default clients under steady traffic, for tests/bench/sdk_failover.py. Argument: the endpoint."""

import itertools
import os
import sys
import threading
import time

from harness.sdk import message, rocketmq

TOPIC = "Python"


def report(name, words):
    os.write(1, f"@{name}: {time.time_ns() // 10**6} {words}\n".encode())


def repeat(step):
    for number in itertools.count():
        try:
            step(str(number))
        except Exception as error:
            report("failed", " ".join(str(error).split()))
        time.sleep(0.01)


class Listener(rocketmq.MessageListener):
    def consume(self, got):
        report("push", got.body.decode())
        return rocketmq.ConsumeResult.SUCCESS


def send(body):
    producer.send(message(TOPIC, body.encode()))
    report("send", body)


def receive(_):
    for got in consumer.receive(32, 10):
        report("simple", got.body.decode())
        consumer.ack(got)


defaults = rocketmq.ClientConfiguration(sys.argv[1], rocketmq.Credentials())
topics = {TOPIC: rocketmq.FilterExpression()}
producer = rocketmq.Producer(defaults, [TOPIC])
consumer = rocketmq.SimpleConsumer(defaults, "simplePython", topics)
for client in producer, consumer, rocketmq.PushConsumer(defaults, "pushPython", Listener(), topics):
    client.startup()
threading.Thread(target=repeat, args=[send]).start()
repeat(receive)
