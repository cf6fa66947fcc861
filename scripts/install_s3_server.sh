#!/bin/sh
# Install SeaweedFS, the S3 server of the tests and the benchmark, into .venv-seaweedfs.
set -eu
cd "$(dirname "$0")/.."

[ ! -x .venv-seaweedfs/bin/weed ] || exit 0
command -v micromamba >/dev/null || {
    echo "micromamba is needed to fetch SeaweedFS. Install it, or put weed in .venv-seaweedfs/bin." >&2
    exit 1
}
rm -rf .venv-seaweedfs
micromamba create --quiet --yes --prefix "$PWD/.venv-seaweedfs" --channel conda-forge seaweedfs=4.18
