#!/usr/bin/env bash
# Runs the README's two commands on a clone of HEAD, as a user who is not root, in a container with
# only Rust, git and a C compiler. The crates are vendored, since the container has no network.
set -euo pipefail
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
image=runnel-bare:bookworm
scratch=$(mktemp -d)
name=runnel-bare-$$
trap 'docker rm --force "$name" >/dev/null 2>&1; rm -rf "$scratch"' EXIT

docker build --quiet --tag "$image" --build-arg BASE_IMAGE="$("$root/scripts/base-image.sh")" \
  --file "$root/docker/bare.Dockerfile" "$root/docker" >/dev/null
git clone --quiet "$root" "$scratch/runnel"
(cd "$scratch/runnel" && cargo vendor --quiet --locked --respect-source-config "$scratch/crates" >/dev/null)
cat >"$scratch/config.toml" <<'END'
source.crates-io.replace-with = "vendored"
source.vendored.directory = "/given/crates"
END
chmod -R a+rX "$scratch"

docker run --name "$name" --init --network none --volume "$scratch:/given:ro" \
  --volume "$(rustc --print sysroot):/opt/rust:ro" "$image" bash -euc '
    mkdir .cargo && cp /given/config.toml .cargo/
    cp -r /given/runnel . && cd runnel
    cargo xtask ci --quiet
    cargo xtask test --quiet'
