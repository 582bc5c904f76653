# Four GPU jobs measure a share each, and a job without a GPU judges them together.
name: kernelgauge

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

# A pull request from a fork or from Dependabot gets no token, so its results travel as artifacts.
env:
  BY_ARTIFACT: >-
    ${{ github.event_name == 'pull_request' &&
    (github.event.pull_request.head.repo.full_name != github.repository || github.actor == 'dependabot[bot]') }}

jobs:
  measure:
    runs-on: [self-hosted, linux]
    strategy:
      fail-fast: false
      matrix:
        shard: [1, 2, 3, 4]
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 100
          persist-credentials: false
      - run: python3 -m pip install --editable .
      - uses: your-org/kernelgauge@main
        with:
          server: ${{ vars.KERNELGAUGE_SERVER }}
          token: ${{ secrets.KERNELGAUGE_TOKEN }}
          shard: ${{ matrix.shard }}/4
          check: false
          report-only: true
      - if: env.BY_ARTIFACT == 'true'
        uses: actions/upload-artifact@v7
        with:
          name: kernelgauge-${{ matrix.shard }}
          path: ${{ runner.temp }}/kernelgauge-run.json
          overwrite: true

  check:
    needs: measure
    if: ${{ !cancelled() }} # a lost shard must be reported, and a skipped job counts as passed
    runs-on: ubuntu-latest
    permissions:
      contents: read
      statuses: write
      pull-requests: write
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - if: env.BY_ARTIFACT == 'true'
        uses: actions/download-artifact@v8
        with:
          pattern: kernelgauge-*
          path: shards
      - uses: your-org/kernelgauge@main
        with:
          server: ${{ vars.KERNELGAUGE_SERVER }}
          token: ${{ secrets.KERNELGAUGE_TOKEN }}
          measure: none
          # Each artifact gets a folder, unless it is the only one.
          results: ${{ env.BY_ARTIFACT == 'true' && 'shards/**/*.json' || '' }}
          report-only: true # remove this, in both jobs, once you trust the verdicts
