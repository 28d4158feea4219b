# The council database, where the machine has Docker and no Postgres programs.
# `make cdc` starts it with a generated password and a free port; without a password the image refuses to start.
services:
  postgres:
    image: postgres:18
    command: [postgres, -c, wal_level=logical, -c, max_slot_wal_keep_size=10GB]
    environment:
      POSTGRES_USER: conselhos
      POSTGRES_DB: conselhos
      POSTGRES_PASSWORD: ${CONSELHOS_DOCKER_PASSWORD:-}
    ports:
      - 127.0.0.1:${CONSELHOS_DOCKER_PORT:-5433}:5432
    volumes:
      - data:/var/lib/postgresql
    shm_size: 256mb
    healthcheck:
      # Over TCP, because the image's own set-up runs a temporary server on the socket alone.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, conselhos]
      interval: 2s
      retries: 60

volumes:
  data:
