# From source:                          docker build -t warren .
# From a binary, pulling no image:      make image
# deploy/image/shell.Dockerfile adds a shell.

FROM scratch AS base
# There is no USER, since a mounted folder may be root's. A node takes its data folder and then gives up root.
ENV PATH=/usr/local/bin WARREN_IN_IMAGE=true WARREN_DATA_DIR=/var/lib/warren
# Not /var/lib/rabbitmq too: a volume there must be one that the user mounted.
VOLUME /var/lib/warren
EXPOSE 5672 5671 15672 15671 15692 7672 8672 8672/udp
# MQTT and STOMP are off until they are set: plain, with TLS, and over WebSocket.
EXPOSE 1883 8883 15675 61613 61614 15674
HEALTHCHECK --interval=5s --timeout=5s --start-period=1m CMD ["warren", "ctl", "-q", "check_if_ready"]
ENTRYPOINT ["warren"]
CMD ["serve"]

# Its context is the folder that make image-root fills. It comes first, as Docker's older builder runs every stage up to its target.
FROM base AS prebuilt
COPY . /

FROM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
RUN make image-root

FROM base
COPY --from=build /src/bin/image/ /
