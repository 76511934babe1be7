PYTHON ?= python3
BIN := .venv/bin
PYTEST := $(BIN)/pytest -q

# The tests and vLLM start many Pythons, and without bytecode each would compile its imports again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: install run test lint test-engine test-servers test-notebook test-wheel test-extras bench notebook requirements

install: .venv/.installed

.venv/.installed: pyproject.toml requirements.txt
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint requirements.txt uv
	$(BIN)/uv pip install --quiet --compile-bytecode --python $(BIN)/python \
		--constraint requirements.txt --editable . --group dev
	touch $@

run: install
	$(BIN)/aimo setup --config config.py
	$(BIN)/aimo solve reference.csv --config config.py

lint: install
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

test: install
	$(PYTEST) -n 4 --dist worksteal

test-engine test-servers: install
	$(BIN)/aimo setup --set profile=cpu --model HuggingFaceTB/SmolLM2-135M-Instruct
	$(PYTEST) -m $(@:test-%=%)

test-notebook test-wheel: install
	$(PYTEST) -m $(@:test-%=%)

test-extras: install
	$(BIN)/uv pip install --quiet --python $(BIN)/python --constraint requirements.txt \
		--editable '.[embeddings,solvers]'
	$(PYTEST) -m extras

bench: install
	$(BIN)/python -m benchmarks.host

notebook: install
	$(BIN)/aimo notebook

requirements: install
	$(BIN)/uv pip compile --quiet pyproject.toml --python-version 3.11 --universal \
		--no-header --no-annotate --output-file requirements.txt
