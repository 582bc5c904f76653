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
      PGPASSWORD: ${POSTGRES_PASSWORD:?set POSTGRES_PASSWORD in .env}
    ports:
      - ${KERNELGAUGE_LISTEN:-127.0.0.1:8000}:8000
    volumes:
      - backups:/data
    stop_grace_period: 30s
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]

volumes:
  backups:
  database:
