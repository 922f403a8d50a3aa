# The build image for a machine with a GPU: NVIDIA's toolkit, which has compute-sanitizer, and PyTorch.
ARG BASE_IMAGE=nvidia/cuda:12.8.1-devel-ubuntu24.04
FROM ${BASE_IMAGE}

RUN apt-get update \
    && DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends \
        clang g++ gcc git libc6-dev pkg-config python3-venv shellcheck \
    && rm -rf /var/lib/apt/lists/*

RUN python3 -m venv /opt/python && /opt/python/bin/pip install --no-cache-dir numpy torch==2.8.0
ENV PATH=/opt/python/bin:$PATH
