# MQTT and STOMP, also over WebSocket. Start with: ./up -f compose.yaml -f protocols.yaml
x-environment: &environment
  WARREN_MQTT_ADDR: ":1883"
  WARREN_STOMP_ADDR: ":61613"
  WARREN_WEB_MQTT_ADDR: ":15675"
  WARREN_WEB_STOMP_ADDR: ":15674"
  WARREN_WEBSOCKET_ORIGINS: ${WARREN_WEBSOCKET_ORIGINS:-}

services:
  warren-0:
    environment: *environment
    ports: ["127.0.0.1:1883:1883", "127.0.0.1:61613:61613", "127.0.0.1:15775:15675", "127.0.0.1:15874:15674"]
  warren-1:
    environment: *environment
    ports: ["127.0.0.1:1884:1883", "127.0.0.1:61614:61613", "127.0.0.1:15776:15675", "127.0.0.1:15875:15674"]
  warren-2:
    environment: *environment
    ports: ["127.0.0.1:1885:1883", "127.0.0.1:61615:61613", "127.0.0.1:15777:15675", "127.0.0.1:15876:15674"]
