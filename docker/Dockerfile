# The build image: C compilers and linters. It holds no Rust; tfci mounts the host's toolchains.
ARG BASE_IMAGE=debian:bookworm-slim
FROM ${BASE_IMAGE}

RUN apt-get update \
    && DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends \
        clang g++ gcc git libc6-dev pkg-config shellcheck \
    && rm -rf /var/lib/apt/lists/*
