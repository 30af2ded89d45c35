x-rabbit: &rabbit
  image: rabbitmq:4-management
  environment:
    RABBITMQ_ERLANG_COOKIE: OXVUTKZPQHWMJDRYBLCA
    RABBITMQ_DEFAULT_USER: app
    RABBITMQ_DEFAULT_PASS: s3cret

services:
  rabbit1:
    <<: *rabbit
    hostname: rabbit1
    ports: ["5672:5672", "15672:15672"]
    volumes: ["./rabbitmq.conf:/etc/rabbitmq/rabbitmq.conf:ro", "rabbit1:/var/lib/rabbitmq"]
  rabbit2:
    <<: *rabbit
    hostname: rabbit2
    depends_on: [rabbit1]
    ports: ["5673:5672"]
    volumes: ["./rabbitmq.conf:/etc/rabbitmq/rabbitmq.conf:ro", "rabbit2:/var/lib/rabbitmq"]
  rabbit3:
    <<: *rabbit
    hostname: rabbit3
    depends_on: [rabbit1]
    ports: ["5674:5672"]
    volumes: ["./rabbitmq.conf:/etc/rabbitmq/rabbitmq.conf:ro", "rabbit3:/var/lib/rabbitmq"]

volumes:
  rabbit1:
  rabbit2:
  rabbit3:
