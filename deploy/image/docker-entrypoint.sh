#!/bin/sh
# Runs any program, as RabbitMQ's image does.

# Given "... && rabbitmq-server", Debian's sh stays the first process and passes no signal on, so the node would be
# killed, not stopped. Bash gives its place to the last command. With xpg_echo, its echo reads \n as sh's does.
case "${1:-} ${2:-}" in
"sh -c" | "/bin/sh -c")
	shift
	exec bash -O xpg_echo "$@"
	;;
esac

# What is no program, such as serve, is a command of warren, as in the image without a shell.
command -v -- "${1:-}" >/dev/null || set -- warren "$@"
exec "$@"
