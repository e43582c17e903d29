# Each target installs what it needs into a virtual environment, and again only when pyproject.toml changes.
PYTHON ?= python3
VENV ?= .venv
GPU_VENV ?= .venv-gpu-compile
BIN = $(VENV)/bin

.PHONY: demo test lint bench gpu-compile

demo: $(VENV)/.installed
	$(BIN)/jaxtree train --config configs/demo.toml

test: $(VENV)/.installed-dev
	$(BIN)/pytest -q -n auto --dist loadfile $(ARGS)

lint: $(VENV)/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(VENV)/.installed-bench
	$(BIN)/python -m bench $(ARGS)

gpu-compile: $(GPU_VENV)/.installed
	JAX_PLATFORMS=cpu $(GPU_VENV)/bin/python -m bench.gpu_compile $(ARGS)

$(BIN)/python $(GPU_VENV)/bin/python:
	$(PYTHON) -m venv $(@:/bin/python=)

$(VENV)/.installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q -e .
	touch $@

$(VENV)/.installed-bench: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q -e '.[bench]'
	touch $@

# The tests cover the benchmark too.
$(VENV)/.installed-dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q -e '.[dev,bench]'
	touch $@ $(VENV)/.installed $(VENV)/.installed-bench

# The compiler alone: the CUDA plugin without its gigabytes of libraries, then ptxas and libdevice.
$(GPU_VENV)/.installed: pyproject.toml | $(GPU_VENV)/bin/python
	$(GPU_VENV)/bin/python -m pip install -q -e .
	version=$$($(GPU_VENV)/bin/python -c 'import jaxlib; print(jaxlib.__version__)') && \
	$(GPU_VENV)/bin/python -m pip install -q --no-deps \
		jax-cuda13-plugin==$$version jax-cuda13-pjrt==$$version nvidia-cuda-nvcc nvidia-nvvm
	touch $@
