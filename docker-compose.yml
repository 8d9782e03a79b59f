# Two API replicas and a worker behind nginx, on PostgreSQL and S3-compatible storage.
# Put the three secrets in .env first: see docs/deployment.md.
name: cattree

x-storage-keys: &storage-keys
  AWS_ACCESS_KEY_ID: cattree
  AWS_SECRET_ACCESS_KEY: ${STORAGE_SECRET:?set it in .env, as docs/deployment.md shows}

x-cattree: &cattree
  build: .
  restart: unless-stopped
  init: true
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  stop_grace_period: 30s
  environment:
    <<: *storage-keys
    AWS_ENDPOINT_URL: http://storage:8333
    AWS_REGION: us-east-1
    CATTREE_STORAGE_URL: s3://cattree
    CATTREE_DATABASE_URL: postgresql://cattree@postgres/cattree
    PGPASSWORD: ${POSTGRES_PASSWORD:?set it in .env, as docs/deployment.md shows}
    CATTREE_API_KEYS: ${CATTREE_API_KEYS:?set it in .env, as docs/deployment.md shows}
    CATTREE_PREDICT_KEYS: ${CATTREE_PREDICT_KEYS:-}
    # Only the gateway publishes a port, so every private address is one of these services.
    CATTREE_TRUSTED_PROXIES: 10.0.0.0/8,172.16.0.0/12,192.168.0.0/16
    CATTREE_MAX_WAIT: "300"  # Below proxy_read_timeout in deploy/nginx.conf.
  depends_on:
    postgres: {condition: service_healthy}
    storage: {condition: service_healthy}

x-api: &api
  <<: *cattree
  command: [serve, --host, 0.0.0.0, --no-worker]
  mem_limit: 4g

services:
  gateway:
    image: nginx:1.28-alpine
    restart: unless-stopped
    ports: ["${GATEWAY_ADDRESS:-127.0.0.1:8080}:8080"]
    volumes: ["./deploy/nginx.conf:/etc/nginx/conf.d/default.conf:ro"]
    # nginx looks the replicas' addresses up once, so it restarts when they are replaced.
    depends_on:
      api-1: {condition: service_healthy, restart: true}
      api-2: {condition: service_healthy, restart: true}

  api-1: *api
  api-2: *api

  worker:
    <<: *cattree
    command: [worker, --host, 0.0.0.0, --port, "8000"]
    mem_limit: 8g

  postgres:
    image: postgres:17-alpine
    restart: unless-stopped
    environment:
      POSTGRES_USER: cattree
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it in .env, as docs/deployment.md shows}
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      test: [CMD, pg_isready, --host=127.0.0.1, --username=cattree]
      interval: 5s
      start_period: 60s

  storage:
    image: chrislusf/seaweedfs:4.18
    restart: unless-stopped
    # Only the S3 port asks for a key, so the others stay on loopback.
    command: >-
      server -dir=/data -ip=127.0.0.1 -ip.bind=127.0.0.1 -s3 -s3.ip.bind=0.0.0.0
      -s3.port.iceberg=0 -master.telemetry=false
      -master.volumeSizeLimitMB=1024 -volume.max=0
    environment: *storage-keys
    volumes: ["storage:/data"]
    healthcheck:
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:8333/healthz"]
      interval: 20s  # It holds writes back for its first 15 seconds.

volumes:
  postgres:
  storage:
