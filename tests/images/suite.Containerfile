# The default environment's image, with what the integration suite needs besides. The context is scripts/.
ARG IMAGE
FROM $IMAGE
COPY install-packages /tmp/
RUN /tmp/install-packages test && rm /tmp/install-packages
# The other test tools are mounted beside this one. A virtual environment suits only the Python that made it.
RUN apt-install python3-jsonschema && python3 -m venv --without-pip --system-site-packages /var/lib/test-tools/python
ENV JERN_TEST_TOOLS=/var/lib/test-tools
ENTRYPOINT []
