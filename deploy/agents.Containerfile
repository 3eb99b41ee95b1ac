# Adds agents to an environment's image. See docs/deployment.md.
ARG IMAGE
FROM $IMAGE
# npm packages, each with its version.
ARG AGENTS
RUN command -v npm >/dev/null || apt-install nodejs npm
# Both secrets are optional, and neither stays in the image.
RUN --mount=type=secret,id=npmrc,target=/root/.npmrc --mount=type=secret,id=certificates \
    if [ -f /run/secrets/certificates ]; then export NODE_EXTRA_CA_CERTS=/run/secrets/certificates; fi \
 && npm install --global --no-audit --no-fund --loglevel=error ${AGENTS:?name the agents to install} \
 && rm -rf /root/.npm
