# The sandbox contract on real kernels: Seatbelt, and Landlock on older releases and on Arm.
name: Sandboxes

on: [push, pull_request]

permissions:
  contents: read

jobs:
  contract:
    strategy:
      fail-fast: false
      matrix:
        include:
          - {os: macos-latest, backend: seatbelt}
          - {os: ubuntu-22.04, backend: landlock}
          - {os: ubuntu-24.04, backend: landlock}
          - {os: ubuntu-24.04-arm, backend: landlock}
    runs-on: ${{ matrix.os }}
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: make setup
      - run: .venv/bin/smolforge doctor --sandbox ${{ matrix.backend }} || test $? = 2
      - run: .venv/bin/pytest tests/sandboxes -k ${{ matrix.backend }}
