# echo "POSTGRES_PASSWORD=$(openssl rand -hex 24)" > .env
# docker compose run --rm server token create --role admin
# docker compose up --detach
services:
  database:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: kernelgauge
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set POSTGRES_PASSWORD in .env}
    volumes:
      - database:/var/lib/postgresql/data
    healthcheck:
      # Over TCP, because the image's first start runs a temporary server on the socket alone.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, kernelgauge]
      interval: 5s
      retries: 20

  server:
    build: .
    restart: unless-stopped
    depends_on:
      database:
        condition: service_healthy
    environment:
      KERNELGAUGE_DB: postgresql://kernelgauge@database/kernelgauge
      KERNELGAUGE_PUBLIC_URL: ${KERNELGAUGE_PUBLIC_URL:-}
      KERNELGAUGE_DIGEST_SECONDS: ${KERNELGAUGE_DIGEST_SECONDS:-}
      KERNELGAUGE_ALLOW_PRIVATE_DESTINATIONS: ${KERNELGAUGE_ALLOW_PRIVATE_DESTINATIONS:-}
      PGPASSWORD: ${POSTGRES_PASSWORD:?set POSTGRES_PASSWORD in .env}
    networks: [default, agents]
    ports:
      - ${KERNELGAUGE_LISTEN:-127.0.0.1:8000}:8000
    volumes:
      - backups:/data
    stop_grace_period: 30s
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]

  # For a host with GPUs: docker compose --profile agent up --detach
  # Put KERNELGAUGE_REPOSITORY and KERNELGAUGE_AGENT_TOKEN in .env. KERNELGAUGE_AGENT_BASE names an image to build on.
  agent:
    profiles: [agent]
    build:
      context: .
      dockerfile: deploy/agent.Dockerfile
      args:
        BASE: ${KERNELGAUGE_AGENT_BASE:-python:3.12}
    restart: unless-stopped
    depends_on:
      server:
        condition: service_healthy
    init: true  # reaps what killed builds and workers leave behind
    hostname: ${KERNELGAUGE_AGENT_NAME:-compose}
    networks: [agents]
    environment:
      KERNELGAUGE_SERVER: http://server:8000
      KERNELGAUGE_REPOSITORY: ${KERNELGAUGE_REPOSITORY:-}
      KERNELGAUGE_PROJECT: ${KERNELGAUGE_PROJECT:-}
      KERNELGAUGE_TOKEN: ${KERNELGAUGE_AGENT_TOKEN:-}
    volumes:
      - agent:/state
    deploy:
      resources:
        reservations:
          devices:
            - driver: nvidia
              count: all
              capabilities: [gpu]
    stop_grace_period: 60s
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]

networks:
  agents:  # benchmark code reaches the server, and not the database

volumes:
  agent:
  backups:
  database:
