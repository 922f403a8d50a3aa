name: pull request

on:
  pull_request:
  push:
    branches: [main]

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  pipeline:
    uses: ./.github/workflows/pipeline.yml

  host:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      - run: scripts/bootstrap.sh
      - run: TFCI=linux_x86,rebuild cargo xtask container up
      - run: cargo xtask test
      - run: cargo xtask ci --strict lint-python lint-workflows
