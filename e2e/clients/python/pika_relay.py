"""Sends each line of its input through a queue with pika, and prints what comes out.

Usage: pika_relay.py QUEUE PUBLISHER_URL CONSUMER_URL
"""

import sys
from concurrent.futures import ThreadPoolExecutor, as_completed

import pika

END = "end"
PERSISTENT = 2


def publish(queue: str, url: str) -> None:
    with pika.BlockingConnection(pika.URLParameters(url)) as connection:
        channel = connection.channel()
        channel.queue_declare(queue, durable=True)
        channel.confirm_delivery()  # basic_publish now raises unless it is confirmed
        for line in sys.stdin:
            properties = pika.BasicProperties(delivery_mode=PERSISTENT)
            channel.basic_publish("", queue, line.strip(), properties, mandatory=True)
        channel.basic_publish("", queue, b"", pika.BasicProperties(delivery_mode=PERSISTENT, type=END))


def consume(queue: str, url: str) -> None:
    with pika.BlockingConnection(pika.URLParameters(url)) as connection:
        channel = connection.channel()
        channel.queue_declare(queue, durable=True)
        channel.basic_qos(prefetch_count=20)
        for method, properties, body in channel.consume(queue):
            if properties.type != END:
                print(body.decode(), flush=True)
            channel.basic_ack(method.delivery_tag)
            if properties.type == END:
                return
        raise RuntimeError("the broker cancelled the consumer")


def main(queue: str, publisher_url: str, consumer_url: str) -> None:
    threads = ThreadPoolExecutor()
    for job in as_completed([threads.submit(publish, queue, publisher_url), threads.submit(consume, queue, consumer_url)]):
        job.result()


if __name__ == "__main__":
    main(*sys.argv[1:])
