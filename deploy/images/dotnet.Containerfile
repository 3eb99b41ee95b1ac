ARG BASE=debian:13-slim
# Debian has no .NET. Name Microsoft's dotnet/sdk:10.0 image here.
ARG DOTNET_SDK
FROM $DOTNET_SDK AS sdk

FROM $BASE
COPY install-packages /usr/local/sbin/
RUN install-packages
RUN install-packages libicu76 libssl3t64 tzdata
COPY --from=sdk /usr/share/dotnet /usr/share/dotnet
RUN ln -s /usr/share/dotnet/dotnet /usr/local/bin/
COPY jern-runner /usr/local/bin/
ENTRYPOINT ["jern-runner"]
