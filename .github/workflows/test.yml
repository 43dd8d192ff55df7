name: Test

on:
  push:
    branches: [main]
  pull_request:
  workflow_call:
  # An advisory or a new kernel can come at any time.
  schedule:
    - cron: "17 3 * * 1"

permissions:
  contents: read

jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        part: [--all, --advisories, --cluster, --release, --arm64, --slow]
        # The slowest tests run only each week and for a release. Those runs exclude "none", which is no part.
        exclude:
          - part: ${{ github.event_name != 'schedule' && github.ref_type != 'tag' && '--slow' || 'none' }}
    runs-on: ubuntu-24.04
    timeout-minutes: 120
    steps:
      - uses: actions/checkout@v7
        with:
          fetch-depth: 0 # The cluster upgrades from the last release.
          persist-credentials: false
      - uses: mamba-org/setup-micromamba@v3
      - run: scripts/release/prepare-runner
      - run: scripts/test ${{ matrix.part }}
