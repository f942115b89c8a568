# Copy to .github/workflows/gradcheck.yml. It expects a committed gradcheck-baseline.json, and
# `targets` under [tool.gradcheck] in pyproject.toml.
name: gradcheck

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  gate:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    strategy:
      fail-fast: false
      matrix:
        shard: [1] # for more machines: [1, 2, 3, 4]
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version: "3.14"
      # List gradcheck in this file by its git URL or its path.
      - run: pip install -r requirements-dev.txt
      - run: >-
          gradcheck gate --format github --report gradcheck.html
          --shard ${{ matrix.shard }}/${{ strategy.job-total }}
      - uses: actions/upload-artifact@v7
        if: failure()
        with:
          name: gradcheck-${{ matrix.shard }}
          path: gradcheck.html
