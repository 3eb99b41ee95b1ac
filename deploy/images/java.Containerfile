ARG BASE=debian:13-slim
# Debian has neither Temurin nor a current Gradle, so they come from their own images.
ARG MAVEN=maven:3.9-eclipse-temurin-21
ARG GRADLE=gradle:9.7-jdk21
FROM $MAVEN AS maven
FROM $GRADLE AS gradle

FROM $BASE
COPY apt-install /usr/local/sbin/
RUN apt-install
COPY --from=maven /opt/java/openjdk /opt/java
COPY --from=maven /usr/share/maven /opt/maven
COPY --from=gradle /opt/gradle /opt/gradle
ENV PATH=/opt/java/bin:/opt/maven/bin:/opt/gradle/bin:$PATH
COPY jern-runner /usr/local/bin/
ENTRYPOINT ["jern-runner"]
