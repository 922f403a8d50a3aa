#!/usr/bin/env bash
# Prints the name of a local Debian image for docker/Dockerfile to start from.
# Pulls one if a registry is in reach, and otherwise makes one with debootstrap (needs root).
# DEBIAN_MIRROR overrides debootstrap's default mirror.
set -euo pipefail

suite=bookworm
pulled=debian:$suite-slim
made=runnel-base:$suite

for image in "$pulled" "$made"; do
  if docker image inspect "$image" >/dev/null 2>&1; then
    echo "$image"
    exit
  fi
done

if timeout 120 docker pull "$pulled" >&2; then
  echo "$pulled"
  exit
fi

if [[ $EUID != 0 ]] || ! command -v debootstrap >/dev/null; then
  echo "error: cannot pull $pulled, and making a base image needs root and debootstrap" >&2
  echo "help: install debootstrap, then run: sudo $0" >&2
  exit 1
fi

echo "making $made with debootstrap" >&2
# /tmp is often mounted nodev, which debootstrap refuses.
tree=$(mktemp -d /var/tmp/runnel-base.XXXXXX)
trap 'rm -rf --one-file-system "$tree"' EXIT
chmod 755 "$tree"
debootstrap --variant=minbase "$suite" "$tree" ${DEBIAN_MIRROR:+"$DEBIAN_MIRROR"} >&2
rm -rf "$tree"/var/cache/apt/archives/*.deb "$tree"/var/lib/apt/lists/*
tar -C "$tree" -c . | docker import --change 'CMD ["bash"]' - "$made" >&2
echo "$made"
