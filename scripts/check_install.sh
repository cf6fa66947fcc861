#!/usr/bin/env bash
# Install as a user would, into a clean environment with no constraints, and run the demo there.
# Usage: scripts/check_install.sh PYTHON wheel|git
set -euo pipefail
checkout=$(cd "$(dirname "$0")/.." && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

"$1" -m venv "$scratch/venv"
export PATH="$scratch/venv/bin:$PATH" DAGSTER_DISABLE_TELEMETRY=1
unset DAGSTER_HOME EDGEFIRST_ASSETS_CONFIG
cd "$scratch"
if [[ $2 == wheel ]]; then
    pip wheel --quiet --no-deps --wheel-dir dist "$checkout"
    pip install --quiet dist/*.whl
else
    pip install --quiet "git+file://$checkout"
fi

edgefirst-assets demo demo
cd demo
rm -r store
dagster asset materialize -m edgefirst_assets.definitions --select synced_sessions,validation_metrics >log 2>&1 ||
    { cat log; exit 1; }
grep -q '"verdict": "ship"' store/validation_metrics/metrics.json

python - <<'PYTHON'
from pathlib import Path

from starlette.requests import Request

from edgefirst_assets.explorer.app import create_app

first_page = create_app(Path("edgefirst-assets.toml")).routes[0].endpoint
assert b"may ship" in first_page(Request({"type": "http", "query_string": b""})).body
PYTHON

printf '\x1c\0\0\0TFL3' >model.tflite
{ edgefirst-assets inspect model.tflite 2>&1 || true; } | grep "'tflite' extra"
echo "The $2 install works on $(python --version)."
