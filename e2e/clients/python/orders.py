"""An application whose messages follow the commits of its database, by the recipe in docs/queues.md.

Usage: orders.py place DATABASE URL PREFIX
       orders.py check DATABASE URL...

"place" makes the orders PREFIX-0, PREFIX-1 and so on. Before each step it prints that step's name and reads a line,
so that a test can kill it between any two. At the end of its input it goes on without waiting.

"check" answers Warren's checks.
"""

import itertools
import sys
import time
import uuid

import pika
import psycopg2
import psycopg2.errors

CHECK_AFTER_MS = 300


def before(step: str) -> None:
    print(step, flush=True)
    sys.stdin.readline()


def decide(channel, prepared_id: str, committed: bool) -> None:
    channel.basic_publish("amq.warren.commit" if committed else "amq.warren.rollback", prepared_id, b"")


def place(database, url: str, prefix: str) -> None:
    channel = pika.BlockingConnection(pika.URLParameters(url)).channel()
    channel.confirm_delivery()  # basic_publish now raises unless it is confirmed
    for number in itertools.count():
        order, prepared_id = f"{prefix}-{number}", uuid.uuid4().hex
        before("prepare")
        headers = {"x-prepare": prepared_id, "x-check-queue": "orders.checks", "x-check-after": CHECK_AFTER_MS}
        channel.basic_publish("orders", "placed", order, pika.BasicProperties(headers=headers))
        before("insert")
        try:
            with database, database.cursor() as cursor:
                cursor.execute("INSERT INTO orders VALUES (%s)", (order,))
                cursor.execute("INSERT INTO outcomes VALUES (%s, true)", (prepared_id,))
                before("commit")
        except psycopg2.errors.UniqueViolation:
            continue  # a check has come first, and has rolled the ID back
        before("decide")
        decide(channel, prepared_id, True)


def outcome(database, prepared_id: str) -> bool:
    with database, database.cursor() as cursor:
        cursor.execute("INSERT INTO outcomes VALUES (%s, false) ON CONFLICT DO NOTHING", (prepared_id,))
        cursor.execute("SELECT committed FROM outcomes WHERE id = %s", (prepared_id,))
        return cursor.fetchone()[0]


def check(database, *urls: str) -> None:
    for url in itertools.cycle(urls):
        try:
            channel = pika.BlockingConnection(pika.URLParameters(url)).channel()
            channel.confirm_delivery()
            for method, properties, _ in channel.consume("orders.checks"):
                prepared_id = properties.headers["x-prepare"]
                decide(channel, prepared_id, outcome(database, prepared_id))
                channel.basic_ack(method.delivery_tag)
        except pika.exceptions.AMQPConnectionError:  # a refused decision is none of these, and ends the program
            time.sleep(0.05)


if __name__ == "__main__":
    {"place": place, "check": check}[sys.argv[1]](psycopg2.connect(sys.argv[2]), *sys.argv[3:])
