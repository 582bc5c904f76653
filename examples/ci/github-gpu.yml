# .github/workflows/kernelgauge.yml, for a repository with a GPU runner.
# Set the variable KERNELGAUGE_SERVER and the secret KERNELGAUGE_TOKEN, and name your copy of the action below.
name: kernelgauge

on:
  push:
    branches: [main]
  pull_request:
  merge_group:

permissions:
  contents: read
  statuses: write
  pull-requests: write

# A newer push ends a pull request's run. Every commit of main is measured.
concurrency:
  group: kernelgauge-${{ github.event.pull_request.number || github.sha }}
  cancel-in-progress: true

jobs:
  kernels:
    runs-on: [self-hosted, linux]
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 100 # the ancestors lead to the baseline
          persist-credentials: false
      - run: python3 -m pip install --editable .
      - uses: your-org/kernelgauge@main
        with:
          server: ${{ vars.KERNELGAUGE_SERVER }}
          token: ${{ secrets.KERNELGAUGE_TOKEN }} # empty in a fork, whose results are then judged from a file
          remeasure: true
          report-only: true # remove this once you trust the verdicts
