# One container, on SQLite:
#   docker compose up
# PostgreSQL and separate workers:
#   RBM_POSTGRES_PASSWORD=choose-one docker compose --profile cluster up --scale worker=3

x-rbm: &rbm
  build: .
  init: true
  restart: unless-stopped
  stop_grace_period: 30s # requests get 20 s to finish
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  volumes: ["data:/data"]

# The API and the workers share these, so they cannot end up on different databases. A profile cannot change
# another service's settings, so it is the password that moves them all to PostgreSQL.
x-shared-settings: &shared-settings
  RBM_DATABASE_URL: ${RBM_POSTGRES_PASSWORD:+postgresql://rbm@postgres/rbm}
  PGPASSWORD: ${RBM_POSTGRES_PASSWORD:-} # outside the URL, where it would need escaping
  RBM_DATA_DIR: /data${RBM_POSTGRES_PASSWORD:+/cluster} # each database has its own files
  RBM_DATASET_MIRROR: ${RBM_DATASET_MIRROR:-}

services:
  rbm:
    <<: *rbm
    ports: ["127.0.0.1:${RBM_PORT:-8000}:8000"]
    environment:
      <<: *shared-settings
      RBM_WORKERS: ${RBM_POSTGRES_PASSWORD:+0}
      RBM_MAX_MEMORY_BYTES: ${RBM_POSTGRES_PASSWORD:+4294967296} # beside workers, the host is not all its own
      RBM_API_KEY: ${RBM_API_KEY:-}
      # Only this machine and this network's containers can reach it. Set a key before publishing it further.
      RBM_ALLOW_UNAUTHENTICATED: "true"
      RBM_ALLOWED_HOSTS: rbm,${RBM_ALLOWED_HOSTS:-}
    depends_on:
      postgres: { condition: service_healthy, required: false }

  worker:
    <<: *rbm
    profiles: [cluster]
    command: [worker]
    mem_limit: ${RBM_WORKER_MEMORY:-4g} # or each worker would count on all the host's memory
    environment: *shared-settings
    healthcheck: { disable: true } # it serves no HTTP; the API's /health counts the living workers
    depends_on:
      postgres: { condition: service_healthy }

  postgres:
    profiles: [cluster]
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: rbm
      POSTGRES_PASSWORD: ${RBM_POSTGRES_PASSWORD:-}
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      # Over TCP, because the temporary server that sets up a new database listens only on a socket.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=rbm]
      interval: 2s
      retries: 30

volumes:
  data:
  postgres:
