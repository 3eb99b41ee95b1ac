# The .deb with what it recommends, beside the programs that read its other files.
ARG BASE=debian:13-slim
FROM $BASE
COPY jern-runner_*.deb /root/
RUN rm -f /etc/dpkg/dpkg.cfg.d/docker && apt-get update -qq \
 && apt-get install -qq -y --no-install-recommends apparmor man-db zsh fish chromium-headless-shell python3 >/dev/null \
 && apt-get install -qq -y --no-install-recommends /root/jern-runner_*.deb
