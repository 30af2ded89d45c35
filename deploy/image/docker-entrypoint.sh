#!/bin/sh
# Runs any program, as RabbitMQ's image does. What is no program, such as serve, is a command of warren, as in the image without a shell.
command -v -- "${1:-}" >/dev/null || set -- warren "$@"
exec "$@"
