PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin

.PHONY: setup demo test test-install lint pins

setup: .venv/.ready

.venv/.ready: pyproject.toml hatch_build.py constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet uv
	$(BIN)/uv pip install --quiet --python $(BIN)/python \
		--constraints constraints.txt --build-constraints constraints.txt \
		--editable '.[gan,live,fleet,gym,dev]'
	touch $@

demo: setup
	$(BIN)/loadveil demo -o loadveil-demo

test: setup
	$(BIN)/pytest -n auto --dist loadfile

test-install: setup
	tests/install.sh

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

pins: setup
	$(BIN)/uv pip compile --quiet --all-extras --universal --upgrade \
		--no-header --no-annotate pyproject.toml -o constraints.txt

include live.mk
