ARG BASE=debian:13-slim
FROM $BASE
COPY install-packages /usr/local/sbin/
RUN install-packages
RUN install-packages build-essential pkg-config python3-dev python3-pip python3-venv
COPY jern-runner /usr/local/bin/
ENTRYPOINT ["jern-runner"]
