name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  test:
    uses: ./.github/workflows/test.yml

  publish:
    needs: test
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    permissions:
      contents: write
      packages: write
      # These two sign and store the attestations.
      id-token: write
      attestations: write
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - run: scripts/release/prepare-runner
      - id: publish
        run: scripts/release/publish ghcr.io
        env:
          GH_TOKEN: ${{ github.token }}
      - uses: actions/attest@v4
        with:
          subject-path: dist/*
      - uses: actions/attest@v4
        with:
          subject-name: ${{ steps.publish.outputs.image }}
          subject-digest: ${{ steps.publish.outputs.digest }}
      # This comes last, so that nobody is told of a release that lacks its image or its attestations.
      - run: >-
          gh release create "$GITHUB_REF_NAME" --verify-tag --title "rdma-cni ${GITHUB_REF_NAME#v}"
          --notes-file "$RUNNER_TEMP/notes.md" dist/*
        env:
          GH_TOKEN: ${{ github.token }}
