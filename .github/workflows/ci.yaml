name: CI

on:
  push:
    branches: [main]
  pull_request:
  # The release workflow runs this first.
  workflow_call:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      # scripts/install-tools.sh installs Helm, kustomize and Kubernetes with it.
      - uses: mamba-org/setup-micromamba@v2
        with:
          micromamba-binary-path: ${{ runner.temp }}/bin/micromamba
          init-shell: none
      - name: Run .ci/run
        # As root, because the tests with real pods are skipped for any other user.
        run: sudo env "PATH=$RUNNER_TEMP/bin:$PATH" .ci/run
