services:
  broker:
    image: rabbitmq:3.13-management-alpine
    ports:
      - "5671:5671"
      - "5672:5672"
    volumes:
      - ./rabbitmq.conf:/etc/rabbitmq/conf.d/20-tls.conf:ro
      - ./enabled_plugins:/etc/rabbitmq/enabled_plugins:ro
      - ./definitions.json:/etc/rabbitmq/definitions.json:ro
      - ./certs:/certs:ro
      - ./mnesia:/var/lib/rabbitmq/mnesia
