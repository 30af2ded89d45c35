"""Has a Celery worker echo each line of its input, and prints the results.

Usage: celery_relay.py QUEUE URL
Worker: python -m celery --app celery_relay --broker 'URL;URL;...' worker --queues QUEUE
"""

import sys

from celery import Celery

app = Celery("celery_relay", backend="rpc://")
app.conf.update(broker_transport_options={"confirm_publish": True}, task_acks_late=True)


@app.task
def echo(line: str) -> str:
    return line


def main(queue: str, url: str) -> None:
    app.conf.broker_url = url
    for line in sys.stdin:
        print(echo.apply_async([line.strip()], queue=queue).get(), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
