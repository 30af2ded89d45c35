services:
  rabbitmq:
    image: rabbitmq:4-management
    container_name: rabbitmq
    command: rabbitmq-server
    ports:
      - "5673:5673"
      - "8080:8080"
    volumes:
      - ./rabbitmq.conf:/etc/rabbitmq/rabbitmq.conf:ro
      - ./enabled_plugins:/etc/rabbitmq/enabled_plugins:ro
      - ./.docker/rabbitmq/data/:/var/lib/rabbitmq/
      - ./.docker/rabbitmq/log/:/var/log/rabbitmq
