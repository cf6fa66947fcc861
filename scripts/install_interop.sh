#!/bin/sh
# Install the real tools that the interop tests and the benchmark run, each in a venv beside .venv:
#   .venv-validator4  edgefirst-validator 4.2.1
#   .venv-validator6  edgefirst-validator 6.0.9 and the edgefirst-client command
#   .venv-onnx2tf     a converter from ONNX to TFLite, on Python 3.12, if micromamba is there
#   .venv-torch       PyTorch, on top of everything in .venv
#   .venv-board-onnx, .venv-board-tflite   a board: nothing but NumPy and one runtime
#   .venv-board-old   a board with Python 3.8 and tflite_runtime, if micromamba is there to fetch that Python
#   .venv-trackeval   TrackEval, which wants the desktop build of OpenCV
#   .venv-actionlint  actionlint, which checks the manual's GitHub workflow, if micromamba is there
#   .venv-labelling   Datumaro and Label Studio's SDK
#   .venv-makers      Ultralytics, timm, torchvision and Transformers, if micromamba is there
#   .venv-cleanlab    cleanlab, with --peers only, since just the benchmark compares with it
#   .venv-profiler    edgefirst-profiler, likewise
#   .venv-sahi        SAHI, likewise
#   .venv-nncf        NNCF, on top of everything in .venv, likewise
# A venv that already has what is asked for is left alone. Run `make install` first.
set -eu
cd "$(dirname "$0")/.."

site_packages() {
    "$1/bin/python" -c 'import sysconfig; print(sysconfig.get_path("purelib"))'
}

# The validators get the runtimes of .venv, so that scores and timings compare like with like.
as_in_main_venv() {
    .venv/bin/python -c 'import importlib.metadata as m, sys; print(f"{sys.argv[1]}=={m.version(sys.argv[1])}")' "$1"
}

install() {
    venv=$1
    shift
    if [ "$(cat "$venv/.installed" 2>/dev/null)" != "$PWD $*" ]; then
        echo "Installing $* into $venv"
        .venv/bin/python -m venv --clear "$venv"
        "$venv/bin/python" -m pip install --quiet --no-compile --disable-pip-version-check "$@"
        echo "$PWD $*" >"$venv/.installed"
    fi
}

on_top_of_main_venv() {
    .venv/bin/python -c 'import sys; print(f"import site; site.addsitedir({sys.argv[1]!r})")' "$(site_packages .venv)" \
        >"$(site_packages "$1")/main_venv.pth"
}

onnxruntime=$(as_in_main_venv onnxruntime)
litert=$(as_in_main_venv ai-edge-litert)

for version in 6.0.9 4.2.1; do
    venv=.venv-validator${version%%.*}
    install "$venv" "edgefirst-validator==$version" edgefirst-client==2.19.0 "$onnxruntime" "$litert"
    # The validator imports LiteRT by its former name.
    shim=$(site_packages "$venv")/tflite_runtime
    mkdir -p "$shim"
    : >"$shim/__init__.py"
    echo 'from ai_edge_litert.interpreter import Interpreter, load_delegate' >"$shim/interpreter.py"
done

install .venv-board-onnx "$(as_in_main_venv numpy)" "$onnxruntime"
install .venv-board-tflite "$(as_in_main_venv numpy)" "$litert"
if command -v micromamba >/dev/null && [ ! -e .venv-board-old/.installed ]; then
    echo "Installing Python 3.8 into .venv-board-old"
    rm -rf .venv-board-old
    micromamba create --quiet --yes --prefix "$PWD/.venv-board-old" --channel conda-forge python=3.8 pip
    .venv-board-old/bin/python -m pip install --quiet --no-compile --disable-pip-version-check onnxruntime==1.19.2 tflite-runtime==2.14.0
    : >.venv-board-old/.installed
fi

if command -v micromamba >/dev/null && [ ! -x .venv-actionlint/bin/actionlint ]; then
    rm -rf .venv-actionlint
    micromamba create --quiet --yes --prefix "$PWD/.venv-actionlint" --channel conda-forge actionlint
fi

if command -v micromamba >/dev/null && [ ! -e .venv-onnx2tf/.installed ]; then
    echo "Installing onnx2tf into .venv-onnx2tf"
    rm -rf .venv-onnx2tf
    micromamba create --quiet --yes --prefix "$PWD/.venv-onnx2tf" --channel conda-forge python=3.12 pip
    .venv-onnx2tf/bin/python -m pip install --quiet --no-compile --disable-pip-version-check onnx2tf==2.6.9
    : >.venv-onnx2tf/.installed
fi

if command -v micromamba >/dev/null && [ ! -e .venv-makers/.installed ]; then
    echo "Installing the model makers' libraries into .venv-makers"
    rm -rf .venv-makers
    micromamba create --quiet --yes --prefix "$PWD/.venv-makers" --channel conda-forge python=3.12 pytorch-cpu=2.10 \
        torchvision timm=1.0.27 transformers=5.17 ultralytics=8.4.25 onnx onnxscript
    : >.venv-makers/.installed
fi

install .venv-labelling datumaro==1.13.12 label-studio-sdk==2.1.2
install .venv-trackeval trackeval==1.3.0
[ "${1:-}" != --peers ] || install .venv-cleanlab cleanlab==2.9.0 matplotlib
[ "${1:-}" != --peers ] || install .venv-profiler edgefirst-profiler==1.19.0
[ "${1:-}" != --peers ] || install .venv-sahi sahi==0.12.8 "$onnxruntime"

install .venv-torch torch==2.13.0
on_top_of_main_venv .venv-torch
if [ "${1:-}" = --peers ]; then
    install .venv-nncf nncf==3.4.0 "$(as_in_main_venv numpy)"
    on_top_of_main_venv .venv-nncf
fi
