PYTHON ?= python3
BIN := .venv/bin

.PHONY: install kernels demo unit test lint bench

install: .venv/installed

.venv/installed: pyproject.toml
	test -d .venv || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --editable '.[dev]'
	touch $@

demo: install
	$(BIN)/streamgrad demo

# So that no test waits for a compiler.
kernels: install
	$(BIN)/python -m compileall -q streamgrad producers consumers schemas
	$(BIN)/streamgrad compile

unit: kernels
	$(BIN)/pytest --numprocesses auto tests/unit

# Tests on Kafka mostly wait, so two run at a time. More would upset those that keep time.
test: kernels
	$(BIN)/pytest --numprocesses auto tests/unit tests/simulation
	$(BIN)/pytest --numprocesses 2 --dist worksteal --ignore tests/unit --ignore tests/simulation

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy -p streamgrad
	$(BIN)/lint-imports --no-cache

bench: install
	$(BIN)/python -m pip install --quiet --editable '.[bench]'
	$(BIN)/python -m benchmarks $(if $(DATA),--data $(DATA))
