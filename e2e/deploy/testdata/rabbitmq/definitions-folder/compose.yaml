services:
  rabbitmq:
    image: rabbitmq:4.2-management
    user: "1000:1000"
    environment:
      RABBITMQ_CONFIG_FILE: /config/rabbitmq
    ports:
      - "5672:5672"
    configs:
      - source: rabbitmq
        target: /config/rabbitmq.conf
    volumes:
      - ./definitions:/config/definitions:ro
      - data:/var/lib/rabbitmq
    healthcheck:
      test: ["CMD", "curl", "-f", "-u", "app:s3cret", "http://localhost:15672/api/health/checks/alarms"]
      interval: 2s
      retries: 30
configs:
  rabbitmq:
    file: ./rabbitmq.conf
volumes:
  data:
