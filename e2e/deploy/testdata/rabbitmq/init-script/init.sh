#!/bin/bash
set -e
echo "consumer_timeout = 7200000" >/etc/rabbitmq/conf.d/30-timeout.conf

(
	rabbitmqctl wait --timeout 60 "$RABBITMQ_PID_FILE"
	rabbitmqctl add_vhost shop
	rabbitmqctl add_user app s3cret 2>/dev/null || true
	rabbitmqctl set_user_tags app administrator
	rabbitmqctl set_permissions -p shop app ".*" ".*" ".*"
) &

exec docker-entrypoint.sh rabbitmq-server
