#!/usr/bin/env bash
# Checks the Python code, with the tools that .ci/run installs or else with those on the PATH.
set -euo pipefail
cd "$(dirname "$0")/.."
export PATH="$PWD/.ci/tools/python/bin:$PATH"

ruff check --no-cache .
ruff format --no-cache --diff .
mypy --strict --cache-dir /dev/null sdk/python/heartwood services/pool-manager/worker/python/_heartwood_worker
