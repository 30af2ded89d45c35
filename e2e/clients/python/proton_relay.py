"""Sends each line of its input through a queue with Qpid Proton, in AMQP 1.0, and prints what comes out.

Usage: proton_relay.py QUEUE PUBLISHER_URL CONSUMER_URL
"""

import sys
from concurrent.futures import ThreadPoolExecutor, as_completed

from proton import Message
from proton.utils import BlockingConnection

END = "end"


def publish(address: str, url: str) -> None:
    connection = BlockingConnection(url)
    sender = connection.create_sender(address)
    for line in sys.stdin:
        sender.send(Message(body=line.strip(), durable=True))  # raises unless it is accepted
    sender.send(Message(subject=END, durable=True))
    connection.close()


def consume(address: str, url: str) -> None:
    connection = BlockingConnection(url)
    receiver = connection.create_receiver(address, credit=20)
    while (message := receiver.receive()).subject != END:
        print(message.body, flush=True)
        receiver.accept()
    receiver.accept()
    receiver.close()
    connection.close()


def main(queue: str, publisher_url: str, consumer_url: str) -> None:
    threads, address = ThreadPoolExecutor(), f"/queues/{queue}"
    for job in as_completed([threads.submit(publish, address, publisher_url), threads.submit(consume, address, consumer_url)]):
        job.result()


if __name__ == "__main__":
    main(*sys.argv[1:])
