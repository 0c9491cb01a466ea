PYTHON ?= python3
BIN = .venv/bin

.PHONY: quick test lint

quick: .venv/requirements.txt
	$(BIN)/python run_all.py --model gpt2 --quick

test: .venv/requirements-dev.txt
	$(BIN)/python -m pytest

lint: .venv/requirements-dev.txt
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# A copy of a requirements file in .venv records that it is installed.
.venv/%.txt: %.txt requirements.txt
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install -r $<
	cp $< $@
