# Each target sets up .venv first, from the pinned versions in requirements.txt.
VERSION := $(shell cat .python-version)
PYTHON ?= $(shell command -v python$(VERSION) || echo python3)
BIN := .venv/bin
GPU := $(shell nvidia-smi --list-gpus 2>/dev/null | grep -c '^GPU')

.PHONY: demo test test-all lint figures pins

demo: .venv/ready $(if $(filter-out 0,$(GPU)),.venv/cuda)
	$(BIN)/planjax run env=cheese_maze out=runs/demo
	$(BIN)/planjax report runs/demo

# Two workers would each claim most of a GPU.
test test-all: export JAX_PLATFORMS ?= cpu

test: .venv/ready
	$(BIN)/pytest -n 2 -m "not slow"

test-all: .venv/ready
	$(BIN)/pytest -n 2

lint: .venv/ready
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

figures: .venv/ready
	for folder in results/*/; do $(BIN)/planjax report $$folder; done

pins: .venv/ready
	$(BIN)/uv pip compile pyproject.toml --extra dev --universal --python-version $(VERSION) \
		--upgrade --no-header --no-annotate --quiet --output-file requirements.txt

.venv/ready: pyproject.toml requirements.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet uv
	$(BIN)/uv pip install --quiet --compile-bytecode --python $(BIN)/python \
		--requirements requirements.txt --editable .
	touch $@

.venv/cuda: .venv/ready
	$(BIN)/uv pip install --quiet --python $(BIN)/python \
		--constraints requirements.txt --editable '.[cuda]'
	touch $@
