services:
  rabbitmq:
    image: rabbitmq:3.12-management
    entrypoint: ["/bin/bash", "/init.sh"]
    ports:
      - "5672:5672"
    volumes:
      - ./init.sh:/init.sh:ro
      - rabbitmq:/var/lib/rabbitmq
    healthcheck:
      test: rabbitmqctl list_permissions -p shop | grep -q app
      interval: 2s
      retries: 30
volumes:
  rabbitmq:
