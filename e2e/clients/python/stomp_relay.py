"""Sends each line of its input through a queue with stomp.py, and prints what comes out.

Usage: stomp_relay.py QUEUE PUBLISHER_URL CONSUMER_URL
"""

import os
import sys
from threading import Event, Semaphore
from urllib.parse import urlsplit

import stomp
from stomp.utils import Frame

END = "end"


class Client(stomp.ConnectionListener):
    def __init__(self, url: str) -> None:
        address = urlsplit(url)
        self.receipts, self.ended = Semaphore(0), Event()
        self.connection = stomp.Connection12([(address.hostname, address.port)], vhost="/")
        self.connection.set_listener("relay", self)
        self.connection.connect(address.username, address.password, wait=True)

    def on_receipt(self, frame: Frame) -> None:
        self.receipts.release()

    def on_message(self, frame: Frame) -> None:
        self.connection.ack(frame.headers["ack"])
        if frame.headers.get("type") == END:
            self.ended.set()
        else:
            print(frame.body, flush=True)

    def on_error(self, frame: Frame) -> None:
        print(frame, file=sys.stderr, flush=True)
        os._exit(1)  # this is the library's thread


def main(queue: str, publisher_url: str, consumer_url: str) -> None:
    publisher, consumer, destination = Client(publisher_url), Client(consumer_url), f"/queue/{queue}"
    consumer.connection.subscribe(destination, id="relay", ack="client-individual", headers={"prefetch-count": 20})
    sent = 0
    for sent, line in enumerate(sys.stdin, start=1):
        publisher.connection.send(destination, line.strip(), persistent="true", receipt=str(sent))
    publisher.connection.send(destination, "", persistent="true", type=END, receipt=END)
    for _ in range(sent + 1):
        publisher.receipts.acquire()
    consumer.ended.wait()
    publisher.connection.disconnect()
    consumer.connection.disconnect()


if __name__ == "__main__":
    main(*sys.argv[1:])
