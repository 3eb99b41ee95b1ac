ARG BASE=debian:13-slim
FROM $BASE
COPY install-packages /usr/local/sbin/
RUN install-packages
RUN install-packages build-essential pkg-config python3 nodejs npm libnode-dev
COPY jern-runner /usr/local/bin/
ENTRYPOINT ["jern-runner"]
