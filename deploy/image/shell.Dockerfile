# Warren on Debian, for set-ups that need a shell. It takes the binary from the image that ../../Dockerfile builds.
#
# On Debian's image:      docker build -t warren:shell -f deploy/image/shell.Dockerfile deploy/image
# Pulling no image:       make image-shell

ARG WARREN=warren
ARG DEBIAN=debian:bookworm-slim

FROM ${WARREN} AS warren

FROM ${DEBIAN}
COPY packages /tmp/
RUN dpkg --status $(cat /tmp/packages) >/dev/null 2>&1 || { \
		apt-get update && apt-get install -y --no-install-recommends $(cat /tmp/packages); \
	} && rm -rf /var/lib/apt/lists/* /tmp/packages

# As in RabbitMQ's image, any user may write the data and the configuration, and scripts find the tools in /opt.
RUN groupadd --gid 999 rabbitmq && useradd --system --uid 999 --gid 999 --home-dir /var/lib/rabbitmq rabbitmq \
	&& groupadd --gid 65532 warren && useradd --no-log-init --uid 65532 --gid 65532 --home-dir /var/lib/warren warren \
	&& install -d -m 1777 /var/lib/warren /var/lib/rabbitmq /var/lib/rabbitmq/mnesia /var/log/rabbitmq /etc/rabbitmq /etc/rabbitmq/conf.d \
	&& mkdir /opt/rabbitmq && ln -s /usr/local/bin /opt/rabbitmq/sbin
COPY --from=warren /usr/local/bin/ /usr/local/bin/
COPY docker-entrypoint.sh rabbitmq-server /usr/local/bin/

ENV PATH=/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin HOME=/var/lib/rabbitmq WARREN_IN_IMAGE=true WARREN_DATA_DIR=/var/lib/warren
VOLUME /var/lib/warren
EXPOSE 5672 5671 15672 15671 15692 7672 8672 8672/udp
# MQTT and STOMP are off until they are set: plain, with TLS, and over WebSocket.
EXPOSE 1883 8883 15675 61613 61614 15674
HEALTHCHECK --interval=5s --timeout=5s --start-period=1m CMD ["warren", "ctl", "-q", "check_if_ready"]
ENTRYPOINT ["docker-entrypoint.sh"]
CMD ["rabbitmq-server"]
