# The workstation, and nodes on a CPU or with CUDA. Build from the repository's root:
#   docker build -f deploy/Dockerfile --target workstation .
#   docker build -f deploy/Dockerfile --target edge [--build-arg EXTRAS=[cuda]] .
FROM python:3.14-slim-trixie AS build
ARG EXTRAS=""
COPY . /source
RUN python -m venv /opt/skypicket \
    && /opt/skypicket/bin/pip install --no-cache-dir --constraint /source/constraints.txt "/source${EXTRAS}"

FROM python:3.14-slim-trixie AS skypicket
RUN useradd --uid 10001 --user-group --home-dir /data skypicket \
    && install -d -o skypicket -g skypicket -m 700 /data /mosquitto /recovery
COPY --from=build /opt/skypicket /opt/skypicket
# Docker does not restart an unhealthy container. With WATCHDOG_USEC, a blocked daemon exits.
ENV PATH=/opt/skypicket/bin:$PATH WATCHDOG_USEC=30000000
WORKDIR /data
VOLUME /data
ENTRYPOINT ["skypicket"]

FROM skypicket AS edge
ENV WATCHDOG_FILE=/tmp/skypicket-healthy
USER 10001:10001
HEALTHCHECK --interval=10s --start-period=120s CMD find "$WATCHDOG_FILE" -newermt "-20 seconds" | grep -q .
CMD ["edge", "--config", "/data/node.toml"]

FROM skypicket AS workstation
RUN apt-get update \
    && apt-get install --yes --no-install-recommends curl \
    && rm -rf /var/lib/apt/lists/*
ENV SKYPICKET_DATA_DIR=/data/site SKYPICKET_HOST=0.0.0.0 SKYPICKET_PORT=8080
ENV XDG_STATE_HOME=/recovery
USER 10001:10001
EXPOSE 8080 8883
HEALTHCHECK --interval=10s --start-period=120s CMD \
    curl -fsk --noproxy '*' "https://127.0.0.1:$SKYPICKET_PORT/healthz" \
    || curl -fs --noproxy '*' "http://127.0.0.1:$SKYPICKET_PORT/healthz"
CMD ["workstation"]
