PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed
PORT ?= 3000

# Packages are installed without bytecode, which halves the time. Python must be free to cache what it imports.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: install demo ui test test-slow test-cluster test-s3 test-interop test-wheel test-git lint bench constraints

install: $(INSTALLED)

$(INSTALLED): pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or later is needed: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv
	@echo "Installing, which takes a minute or two"
	$(BIN)/python -m pip install --quiet --no-compile --constraint constraints.txt --editable '.[tflite,video,track,notify,s3,cluster,dev]'
	@touch $@

demo: install
	$(BIN)/edgefirst-assets demo

ui: install
	$(BIN)/edgefirst-assets demo --ui --port $(PORT)

test: install
	$(BIN)/pytest --numprocesses auto --maxprocesses 8 --dist worksteal

test-slow: install
	$(BIN)/pytest -m slow --numprocesses 2 --dist loadscope

test-cluster: install
	$(BIN)/pytest -m cluster

test-s3: install
	scripts/install_s3_server.sh
	$(BIN)/pytest -m s3 --numprocesses 2 --dist worksteal

test-interop: install
	scripts/install_interop.sh
	$(BIN)/pytest -m interop

test-wheel:
	scripts/check_install.sh $(PYTHON) wheel lowest

test-git:
	scripts/check_install.sh 3.13 git

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: install
	scripts/install_interop.sh --peers
	scripts/install_s3_server.sh
	$(BIN)/python -m benchmarks $(ONLY)

# Records the installed versions as the tested ones.
constraints:
	$(BIN)/python -m pip list --format freeze --exclude-editable --exclude pip --exclude setuptools > constraints.txt
