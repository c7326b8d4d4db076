# The checks of .ci/run that need no external data, with the tests on each platform.
name: CI

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

defaults:
  run:
    shell: bash

jobs:
  lint:
    name: Lint, types and docs
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - run: python -m venv .venv
      - run: .venv/bin/python -m pip install --editable ".[dev]" torch==2.13.0
      - run: .venv/bin/ruff check .
      - run: .venv/bin/ruff format --check .
      - run: .venv/bin/mypy
      - run: .venv/bin/lint-imports --no-cache
      - run: .ci/docs .venv/bin

  test:
    name: Test on ${{ matrix.runner }}, Python ${{ matrix.python }}
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 90
    strategy:
      fail-fast: false
      matrix:
        include:
          - { runner: ubuntu-24.04, architecture: x64, python: "3.11" }
          - { runner: ubuntu-24.04, architecture: x64, python: "3.14" }
          - { runner: ubuntu-24.04-arm, architecture: arm64, python: "3.13" }
          - { runner: macos-15-intel, architecture: x64, python: "3.13" }
          - { runner: macos-15, architecture: arm64, python: "3.13" }
          - { runner: windows-2025, architecture: x64, python: "3.13" }
          # PyArrow has no wheel for Windows on ARM, so this job runs x86-64 Python under emulation.
          - { runner: windows-11-arm, architecture: x64, python: "3.13" }
    steps:
      - name: Check out files without converting line endings
        run: git config --global core.autocrlf false
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: ${{ matrix.python }}
          architecture: ${{ matrix.architecture }}
      - run: python -m pip install --editable ".[test]"
      - run: python -m pytest --numprocesses=auto --rebuild

  lowest:
    name: Lowest dependency versions
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - run: .ci/lowest
