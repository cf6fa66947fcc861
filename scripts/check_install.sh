#!/usr/bin/env bash
# Install as a user would, into a clean environment outside the checkout, and run the demo and the explorer there.
# Usage: scripts/check_install.sh PYTHON wheel|git [lowest]
# PYTHON is a command, or a version such as 3.13 for micromamba to fetch. With `lowest`, every dependency
# is held to its lower bound, and the extras are tried too.
set -euo pipefail
checkout=$(cd "$(dirname "$0")/.." && pwd)
python=$1 source=$2 versions=${3:-newest}
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

if [[ $python == 3.* ]]; then
    micromamba create --quiet --yes --prefix "$scratch/python" --channel conda-forge "python=$python"
    python=$scratch/python/bin/python
fi
"$python" -m venv venv
export PATH="$scratch/venv/bin:$PATH" DAGSTER_DISABLE_TELEMETRY=1 PIP_DISABLE_PIP_VERSION_CHECK=1
unset DAGSTER_HOME EDGEFIRST_ASSETS_CONFIG PYTHONDONTWRITEBYTECODE

if [[ $source == wheel ]]; then
    pip wheel --quiet --no-deps --wheel-dir dist "$checkout"
    address=$(echo dist/*.whl)
else
    # A repository of its own, so that edits count before they are committed.
    mkdir repository
    cp -r "$checkout"/{.gitignore,README.md,pyproject.toml,edgefirst_assets} repository
    git -C repository init --quiet
    git -C repository add .
    git -C repository -c user.name=test -c user.email=test@example.com commit --quiet --message test
    address=git+file://$scratch/repository
fi

: >bounds.txt
[[ $versions == newest ]] || python "$checkout/scripts/lower_bounds.py" >bounds.txt
install() { pip install --quiet --no-compile --constraint bounds.txt "$1"; }

install "$address"
python "$checkout/scripts/try_install.py" plain
if [[ $versions == lowest ]]; then
    install "edgefirst-assets[tflite,video,track,notify,s3]"
    python "$checkout/scripts/try_install.py" extras
fi
echo "The $source install works on $(python --version), with the $versions versions."
