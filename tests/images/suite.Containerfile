# The default environment's image, with what the integration suite needs besides. The context is scripts/.
ARG IMAGE
FROM $IMAGE
COPY install-packages /tmp/
RUN /tmp/install-packages test && rm /tmp/install-packages
# The other test tools are mounted beside this one. A virtual environment suits only the Python that made it.
ARG PYTHON_TOOLS
RUN --mount=type=secret,id=certificates python3 -m venv /var/lib/test-tools/python \
 && /var/lib/test-tools/python/bin/pip install --quiet --no-cache-dir --cert /run/secrets/certificates $PYTHON_TOOLS
ENV JERN_TEST_TOOLS=/var/lib/test-tools
ENTRYPOINT []
