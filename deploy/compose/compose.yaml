# Start this with ./up, which makes the secrets and the image first.
name: warren

x-node: &node
  image: ${WARREN_IMAGE:-warren}
  restart: unless-stopped
  stop_grace_period: 30s
  environment:
    WARREN_JOIN: warren-0,warren-1,warren-2
    WARREN_FOUNDERS: warren-0,warren-1,warren-2
    WARREN_CLUSTER_SECRET_FILE: /run/secrets/cluster-secret
    # Only Prometheus, on the network of these services, reaches this port. It names queues with no login.
    WARREN_METRICS_ADDR: ":15692"
    WARREN_DEFAULT_USER: admin
    WARREN_DEFAULT_PASS_FILE: /run/secrets/admin-password
  secrets: [cluster-secret, admin-password]
  healthcheck:
    test: [CMD, warren, ctl, -q, check_if_ready]
    interval: 5s
    timeout: 5s
    start_period: 1m
  # Publishers are blocked at 0.6 of this. With no limit, each node would take the whole machine for its own.
  mem_limit: ${WARREN_MEMORY:-2g}
  user: "65532:65532"
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  logging:
    driver: local

services:
  # A node's name is its host name.
  warren-0:
    <<: *node
    hostname: warren-0
    container_name: warren-0
    volumes: ["warren-0:/var/lib/warren"]
    ports: ["127.0.0.1:5672:5672", "127.0.0.1:15672:15672"]
  warren-1:
    <<: *node
    hostname: warren-1
    container_name: warren-1
    volumes: ["warren-1:/var/lib/warren"]
    ports: ["127.0.0.1:5673:5672", "127.0.0.1:15673:15672"]
  warren-2:
    <<: *node
    hostname: warren-2
    container_name: warren-2
    volumes: ["warren-2:/var/lib/warren"]
    ports: ["127.0.0.1:5674:5672", "127.0.0.1:15674:15672"]

  prometheus:
    profiles: [monitoring]
    image: prom/prometheus:v3.5.0
    restart: unless-stopped
    volumes:
      - ./prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ../monitoring/alerts.yml:/etc/prometheus/alerts.yml:ro
      - prometheus:/prometheus
    ports: ["127.0.0.1:9090:9090"]

  grafana:
    profiles: [monitoring]
    image: grafana/grafana:12.1.0
    restart: unless-stopped
    environment:
      GF_SECURITY_ADMIN_PASSWORD__FILE: /run/secrets/admin-password
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/warren.json
    secrets: [admin-password]
    volumes:
      - ./grafana-datasources.yml:/etc/grafana/provisioning/datasources/warren.yml:ro
      - ./grafana-dashboards.yml:/etc/grafana/provisioning/dashboards/warren.yml:ro
      - ../monitoring/dashboard.json:/etc/grafana/dashboards/warren.json:ro
      - grafana:/var/lib/grafana
    ports: ["127.0.0.1:3000:3000"]

volumes:
  warren-0:
  warren-1:
  warren-2:
  prometheus:
  grafana:

secrets:
  cluster-secret:
    file: secrets/cluster-secret
  admin-password:
    file: secrets/admin-password
