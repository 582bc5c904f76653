# CI without a GPU: `kernelgauge trigger` has agents measure the commit, and the check judges what they send.
name: kernelgauge

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read
  statuses: write
  pull-requests: write

jobs:
  kernels:
    # Forks and Dependabot have no token to queue jobs with. The agents must allow other pull requests' branches.
    if: >-
      github.event_name != 'pull_request' ||
      (github.event.pull_request.head.repo.full_name == github.repository && github.actor != 'dependabot[bot]')
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - uses: your-org/kernelgauge@main
        with:
          server: ${{ vars.KERNELGAUGE_SERVER }}
          token: ${{ secrets.KERNELGAUGE_TOKEN }}
          measure: agents # runs `kernelgauge trigger --gpu H100 --gpu H200 --wait`
          gpus: H100, H200
          report-only: true # remove this once you trust the verdicts
