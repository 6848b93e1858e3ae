PYTHON ?= python3
BIN := .venv/bin
PEERS ?= .venv/peers

.PHONY: setup demo test soak names test-cuda test-gpu lint bench

setup: .venv/installed

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable ".[dist,dev,emulator]"
	touch $@

demo: setup
	$(BIN)/sampan run examples/digits.py

test: setup
	CUDA_VISIBLE_DEVICES= $(BIN)/pytest --quiet --numprocesses auto

test-cuda: setup
	PYTHONPATH=tests $(BIN)/python -m emulator -m pytest --quiet --numprocesses auto tests/gpu

# Installs nothing: PYTHON has the dependencies, the `cuda` extra's and pytest; TORCH has PyTorch.
TORCH ?= $(shell $(PYTHON) -c "import sys, torch; print(sys.executable)" 2>/dev/null)

test-gpu: export PYTHONPATH := $(CURDIR)/src
test-gpu: export CUDA_VISIBLE_DEVICES ?= 0,1
test-gpu:
	$(PYTHON) -m pytest --quiet tests/gpu
	$(PYTHON) benchmarks/gpu.py $(addprefix --torch ,$(TORCH))

soak: setup
	SAMPAN_TEST_PROGRAMS=400 $(BIN)/pytest --quiet --numprocesses 2 --dist worksteal \
		--soak --timeout 1800 tests/test_soak.py tests/formats/test_fuzzing.py \
		$(addprefix tests/engine/,test_random_programs.py test_signals.py test_guard_pages.py)

names: setup
	$(BIN)/python tests/public_names.py --write

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(PEERS)/paddle.done:
	$(PYTHON) -m venv $(PEERS)/paddle
	$(PEERS)/paddle/bin/pip install --quiet paddlepaddle==3.3.1 "numpy<2.4"
	touch $@

$(PEERS)/torch.done:
	$(PYTHON) -m venv $(PEERS)/torch
	$(PEERS)/torch/bin/pip install --quiet torch==2.13.0 numpy
	touch $@

bench: setup $(PEERS)/paddle.done $(PEERS)/torch.done
	$(BIN)/pip install --quiet matplotlib
	$(BIN)/python benchmarks/compare.py --write docs/performance.md \
		--paddle $(PEERS)/paddle/bin/python --torch $(PEERS)/torch/bin/python
	$(BIN)/python benchmarks/scaling.py
	$(BIN)/python benchmarks/data_parallel.py --torch $(PEERS)/torch/bin/python
	$(BIN)/sampan run benchmarks/capture.py
	$(BIN)/sampan run benchmarks/sparse.py
	$(BIN)/sampan run benchmarks/tuning.py
	$(BIN)/sampan run benchmarks/inference.py
