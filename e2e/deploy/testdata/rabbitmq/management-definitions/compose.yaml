services:
  rabbitmq:
    image: rabbitmq:3-management
    ports:
      - "5672:5672"
    volumes:
      - ./rabbitmq.conf:/etc/rabbitmq/rabbitmq.conf
      - ./definitions.json:/etc/rabbitmq/definitions.json
      - ./data:/var/lib/rabbitmq
    healthcheck:
      test: rabbitmq-diagnostics -q ping && rabbitmq-diagnostics -q check_local_alarms
      interval: 2s
      timeout: 10s
      retries: 30

  # It does not retry, so it needs the queue to be there once the broker is healthy.
  app:
    image: rabbitmq:3-management
    init: true
    depends_on:
      rabbitmq:
        condition: service_healthy
    command: bash -c "curl -fsS -u app:s3cret http://rabbitmq:15672/api/queues/%2F/orders && touch /tmp/started && exec sleep infinity"
    healthcheck:
      test: test -e /tmp/started
      interval: 1s
      retries: 30
