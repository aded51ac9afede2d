PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint gpu-check

demo: .venv/installed
	@$(BIN)/python evaluate.py input=demo

test: .venv/installed
	$(BIN)/python -m pytest --numprocesses auto --maxprocesses 4

# DEVICE=cpu rehearses it. DATA and PEER are folders, and PARTS names some of its parts.
DEVICE ?= cuda
gpu-check: .venv/installed
	@$(BIN)/python -m benchmarks.gpu_check --device $(DEVICE) $(if $(DATA),--data "$(DATA)") \
		$(if $(PEER),--peer "$(PEER)") $(if $(PARTS),--only $(PARTS))

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

.venv/installed: requirements.txt pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(None if (3, 11) <= sys.version_info < (3, 14) else "Python 3.11 to 3.13 is needed: try make PYTHON=python3.12")'
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet -r requirements.txt
	$(BIN)/pip install --quiet --no-deps --no-build-isolation --editable .
	touch $@
