# Publishes the tag that `cargo xtask release --execute --push` pushed.
name: release

on:
  push:
    tags: ["v*"]

permissions:
  contents: write

defaults:
  run:
    shell: bash

jobs:
  publish:
    runs-on: ubuntu-24.04
    env:
      TAG: ${{ github.ref_name }}
      TFCI_DOCKER_ENABLE: 1
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - name: The tag names the tree's version
        run: test "v$(cargo xtask version check)" = "$TAG"
      - run: TFCI=linux_x86,rebuild cargo xtask container up
      - run: cargo xtask ci --strict archive
      - run: cargo xtask notes show "${TAG#v}" >"$RUNNER_TEMP/notes.md"
      - env:
          GH_TOKEN: ${{ github.token }}
        run: |
          if [[ $TAG == *-* ]]; then prerelease=true; else prerelease=false; fi
          gh release create "$TAG" build_output/*.tar.gz* --verify-tag --title "$TAG" \
            --notes-file "$RUNNER_TEMP/notes.md" --prerelease="$prerelease"
