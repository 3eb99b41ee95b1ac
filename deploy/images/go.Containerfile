ARG BASE=debian:13-slim
FROM $BASE
COPY apt-install /usr/local/sbin/
RUN apt-install
RUN apt-install build-essential golang-go
COPY jern-runner /usr/local/bin/
ENTRYPOINT ["jern-runner"]
