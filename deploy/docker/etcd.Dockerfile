# Debian's etcd, for the Helm chart. It is the release that the tests run.
# From the project's root: docker build -f deploy/docker/etcd.Dockerfile -t gantry-etcd deploy/docker
FROM debian:bookworm-slim
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install -y --no-install-recommends etcd-server etcd-client \
    && rm -rf /var/lib/apt/lists/*
USER 10911:10911
ENTRYPOINT ["etcd"]
