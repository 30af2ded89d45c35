version: "3.8"
services:
  rabbitmq:
    image: rabbitmq:3.13-management
    restart: unless-stopped
    ports:
      - 5672:5672
      - 15672:15672
    environment:
      - RABBITMQ_DEFAULT_USER=app
      - RABBITMQ_DEFAULT_PASS=s3cret
      - RABBITMQ_DEFAULT_VHOST=shop
      - RABBITMQ_ERLANG_COOKIE=SWQOKODSQALRPCLNMEQG
    volumes:
      - rabbitmq_data:/var/lib/rabbitmq
    healthcheck:
      test: ["CMD", "rabbitmq-diagnostics", "-q", "check_running"]
      interval: 2s
      timeout: 10s
      retries: 30
volumes:
  rabbitmq_data:
