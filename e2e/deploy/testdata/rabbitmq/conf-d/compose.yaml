services:
  rabbitmq:
    image: rabbitmq:4.1-management
    hostname: rabbit
    user: rabbitmq
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    ports: ["5672:5672", "15692:15692"]
    volumes:
      - ./conf.d:/etc/rabbitmq/conf.d:ro
      - mnesia:/var/lib/rabbitmq/mnesia
volumes:
  mnesia:
