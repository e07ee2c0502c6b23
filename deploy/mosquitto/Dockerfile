# Debian 12's Mosquitto, because that is the build which the tests run.
FROM debian:bookworm-slim
RUN apt-get update \
    && apt-get install --yes --no-install-recommends mosquitto openssl \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --user-group skypicket \
    && install -d -o skypicket -g skypicket -m 700 /mosquitto
COPY mosquitto.conf start.sh /opt/mosquitto/
RUN chmod a+rx /opt/mosquitto/*
# The same user as the workstation's, whose private files it reads.
USER 10001:10001
VOLUME /mosquitto
EXPOSE 8883
HEALTHCHECK --interval=30s --start-period=120s CMD openssl s_client -brief -connect 127.0.0.1:8884 </dev/null
CMD ["/opt/mosquitto/start.sh", "/mosquitto"]
