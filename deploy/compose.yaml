# One server and a Prometheus that scrapes it: docker compose -f deploy/compose.yaml up
name: sparseops

services:
  sparseops:
    build:
      context: ..
      dockerfile: deploy/Dockerfile
      target: cpu
    # Without TLS or tokens, so the port is published on the host's loopback only.
    command: [--insecure]
    environment:
      SPARSEOPS_METRICS_LISTEN: 0.0.0.0:9464
    ports: ["127.0.0.1:50051:50051"]
    volumes: ["tables:/data"]
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    restart: unless-stopped
    stop_grace_period: 2m

  prometheus:
    image: docker.io/prom/prometheus:v3.5.0
    ports: ["127.0.0.1:9090:9090"]
    volumes: ["./prometheus.yaml:/etc/prometheus/prometheus.yml:ro", "metrics:/prometheus"]
    restart: unless-stopped

volumes:
  tables:
  metrics:
