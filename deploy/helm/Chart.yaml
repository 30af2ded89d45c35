apiVersion: v2
name: warren
description: A message broker that speaks AMQP, MQTT and STOMP, and keeps every durable queue in a Raft group
type: application
version: 0.1.0
# Older versions may not know minDomains.
kubeVersion: ">=1.27.0-0"
