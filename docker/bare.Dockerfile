# The least that the README asks for. scripts/check-bare-machine.sh mounts Rust at /opt/rust.
ARG BASE_IMAGE=debian:bookworm-slim
FROM ${BASE_IMAGE}

RUN apt-get update \
    && DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends gcc git libc6-dev \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --create-home visitor
USER visitor
WORKDIR /home/visitor
ENV PATH=/opt/rust/bin:$PATH
