name: Release

on:
  push:
    tags: ["v[0-9]*"]

permissions:
  contents: read

jobs:
  build:
    strategy:
      matrix:
        include:
          # The sdist and the pure wheel are the same on both, so only one uploads them.
          - { machine: x86_64, runner: ubuntu-24.04, files: "dist/*" }
          - { machine: aarch64, runner: ubuntu-24.04-arm, files: "dist/*manylinux*.whl" }
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: make wheels
      - name: Check that the tag is the package's version
        run: test -f "dist/importdiag-${GITHUB_REF_NAME#v}.tar.gz"
      - name: Check that the installed wheel's hooks work
        working-directory: ${{ runner.temp }}
        run: |
          python -m pip install "$GITHUB_WORKSPACE"/dist/*manylinux*.whl
          importdiag decimal --json report.json
          jq --exit-status '.collectors.native_hooks and .collectors.stacks' report.json
      - uses: actions/upload-artifact@v4
        with:
          name: dist-${{ matrix.machine }}
          path: ${{ matrix.files }}
          if-no-files-found: error

  publish:
    needs: build
    runs-on: ubuntu-24.04
    environment: pypi
    permissions:
      id-token: write # PyPI's trusted publishing takes this in place of a password.
    steps:
      - uses: actions/download-artifact@v4
        with:
          pattern: dist-*
          path: dist
          merge-multiple: true
      - uses: pypa/gh-action-pypi-publish@release/v1
