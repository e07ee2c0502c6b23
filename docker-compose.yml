# A site: PostgreSQL, Mosquitto and the workstation. docs/installer/deployment.md explains it.
# It contains no secrets: the workstation generates them at its first start, in the volume `site`.
name: skypicket

x-confined: &confined
  restart: unless-stopped
  init: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  logging:
    driver: local # rotated, so that logs cannot fill the disk

x-node: &node
  <<: *confined
  network_mode: host # Cameras and the workstation resolve to the same addresses as on the host.
  volumes: ["node:/data"]

services:
  postgres:
    <<: *confined
    image: postgres:15-bookworm
    user: postgres
    # It has no network, so it needs no password: only the workstation mounts its socket.
    network_mode: none
    shm_size: 256m
    environment:
      POSTGRES_USER: skypicket
      POSTGRES_HOST_AUTH_METHOD: trust
      POSTGRES_INITDB_ARGS: --data-checksums
    command: ["postgres", "-c", "max_connections=400"]
    volumes:
      - database:/var/lib/postgresql/data
      - database-socket:/var/run/postgresql
    healthcheck:
      # Uses TCP, because the temporary server that initialises the database listens only on the socket.
      test: ["CMD", "pg_isready", "--host", "127.0.0.1", "--username", "skypicket"]
      interval: 5s
      start_period: 120s

  mosquitto:
    <<: *confined
    build: deploy/mosquitto
    ports: ["${SKYPICKET_NODE_PORT:-8883}:8883"]
    mem_limit: 1g # Above this limit the broker is killed and restarted. Nodes resend their events.
    ulimits:
      nofile: 8192
    volumes: ["mosquitto:/mosquitto:ro"]

  workstation:
    <<: *confined
    build:
      context: .
      dockerfile: deploy/Dockerfile
      target: workstation
    depends_on:
      postgres:
        condition: service_healthy
    ports: ["${DASHBOARD_PORT:-8080}:8080"]
    environment:
      SKYPICKET_DATABASE_URL: postgresql+psycopg://skypicket@/skypicket?host=/database
      SKYPICKET_MOSQUITTO_DIR: /mosquitto
      SKYPICKET_BROKER_HOST: mosquitto
      SKYPICKET_NAMES: ${SKYPICKET_NAMES:-localhost}
      SKYPICKET_NODE_PORT: ${SKYPICKET_NODE_PORT:-8883}
      SKYPICKET_WORKERS: ${SKYPICKET_WORKERS:-1}
      SKYPICKET_TLS: ${SKYPICKET_TLS:-}
      SKYPICKET_TLS_CERTIFICATE: ${SKYPICKET_TLS_CERTIFICATE:-}
      SKYPICKET_TLS_KEY: ${SKYPICKET_TLS_KEY:-}
      SKYPICKET_TRUSTED_PROXIES: ${SKYPICKET_TRUSTED_PROXIES:-}
      TZ: ${TZ:-UTC}
    volumes:
      - site:/data
      - recovery:/recovery
      - mosquitto:/mosquitto
      - database-socket:/database

  edge:
    <<: *node
    profiles: [edge]
    build:
      context: .
      dockerfile: deploy/Dockerfile
      target: edge

  edge-cuda:
    <<: *node
    profiles: [edge-cuda]
    build:
      context: .
      dockerfile: deploy/Dockerfile
      target: edge
      args:
        EXTRAS: "[cuda]"
    deploy:
      resources:
        reservations:
          devices:
            - { driver: nvidia, count: all, capabilities: [gpu, compute, utility, video] }

  edge-jetson:
    <<: *node
    profiles: [edge-jetson]
    build:
      context: .
      dockerfile: deploy/Dockerfile.jetson
      args:
        JETPACK_IMAGE: ${JETPACK_IMAGE:-}
    runtime: nvidia

volumes:
  site:
  recovery:
  database:
  database-socket:
  mosquitto:
  node:
