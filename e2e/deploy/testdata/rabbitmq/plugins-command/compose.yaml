services:
  rabbitmq:
    image: rabbitmq:4-alpine
    command: sh -c "rabbitmq-plugins enable --offline rabbitmq_management rabbitmq_consistent_hash_exchange && rabbitmq-server"
    env_file: rabbitmq.env
    ports:
      - "127.0.0.1:5672:5672"
    volumes:
      - ./volumes/rabbitmq:/var/lib/rabbitmq/mnesia
    healthcheck:
      test: ["CMD-SHELL", "nc -z localhost 5672 && wget -q --spider http://localhost:15672 || exit 1"]
      interval: 2s
      retries: 30
