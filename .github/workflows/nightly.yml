name: nightly

on:
  schedule:
    - cron: "17 3 * * *"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  pipeline:
    uses: ./.github/workflows/pipeline.yml
    with:
      jobs: generated archive other-projects bench-tfci bench-notes bench-gemm
      presets: linux_x86,nightly
