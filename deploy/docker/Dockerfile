# From the project's root: docker build -f deploy/docker/Dockerfile -t gantry .
FROM debian:bookworm-slim AS build
WORKDIR /source
COPY deploy/install-packages.sh deploy/
RUN deploy/install-packages.sh dpkg-dev file
COPY . .
RUN cmake -B build && cmake --build build --parallel "$(nproc)" \
    && cpack -G DEB --config build/CPackConfig.cmake -B /package

FROM debian:bookworm-slim
# The same ids in every build, so that volumes stay readable. Debian drops old versions of its
# packages, so they cannot be pinned.
# hadolint ignore=DL3008
RUN --mount=from=build,source=/package,target=/package \
    useradd --uid 10911 --user-group --home-dir /var/lib/gantry --shell /usr/sbin/nologin gantry \
    && apt-get update \
    && apt-get install -y --no-install-recommends systemd-standalone-sysusers /package/gantry_*.deb \
    && rm -rf /var/lib/apt/lists/*
USER 10911:10911
# Stores default to folders in the home.
ENV HOME=/var/lib/gantry
WORKDIR /var/lib/gantry
VOLUME /var/lib/gantry
EXPOSE 8081 9876 10909 10910 10911 10912
ENTRYPOINT ["gantry"]
CMD ["node"]
