ARG BASE=debian:13-slim
# Debian has no .NET. Name Microsoft's dotnet/sdk:10.0 image here.
ARG DOTNET_SDK
FROM $DOTNET_SDK AS sdk

FROM $BASE
COPY apt-install /usr/local/sbin/
RUN apt-install
RUN apt-install libicu76 libssl3t64 tzdata
COPY --from=sdk /usr/share/dotnet /usr/share/dotnet
RUN ln -s /usr/share/dotnet/dotnet /usr/local/bin/
COPY jern-runner /usr/local/bin/
ENTRYPOINT ["jern-runner"]
