PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin
POSEKIT := $(BIN)/posekit
RUNS ?= runs

.DEFAULT_GOAL := help
.PHONY: help install demo test test-lowest lint format gpu-check slurm-check

help: ## list these targets
	@grep -hE '^[a-z0-9_-]+:.*## ' $(MAKEFILE_LIST) | sed -E 's/:.*## /|/' | awk -F'|' '{printf "%-16s %s\n", $$1, $$2}'

install: .venv/.installed ## make .venv with all that the tests need

.venv/.installed: .python-version pyproject.toml $(wildcard requirements/*.txt)
	$(PYTHON) -m venv --clear .venv
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@

$(RUNS)/figures: | install
	$(POSEKIT) figures $@

demo: $(RUNS)/figures ## train on generated figures, then score, export and draw
	$(POSEKIT) train --data $(RUNS)/figures --out $(RUNS)/demo experiment=demo
	$(POSEKIT) export $(RUNS)/demo
	$(POSEKIT) evaluate $(RUNS)/demo/model.onnx --data $(RUNS)/figures
	$(POSEKIT) predict $(RUNS)/figures/val --model $(RUNS)/demo/model.onnx --out $(RUNS)/demo/predictions
	@echo "Look at $(RUNS)/demo/validation.jpg"

test: install ## run the tests; POSEKIT_TEST_DATA names the reference data
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses=auto --maxprocesses=8 --dist=loadfile

test-lowest: install ## run the tests with the lowest stated version of each dependency, in .venv-lowest
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python .venv-lowest
	$(BIN)/uv pip compile --quiet --python $(BIN)/python --resolution lowest-direct --no-annotate \
		requirements/predict.txt requirements/train.txt | grep -iE "^($$(cat requirements/*.txt | grep -oE '^[a-z0-9-]+' | paste -sd'|'))==" > .venv-lowest/pins.txt
	$(BIN)/uv pip install --quiet --python .venv-lowest --constraint .venv-lowest/pins.txt --editable '.[dev]'
	OMP_NUM_THREADS=1 .venv-lowest/bin/pytest --numprocesses=auto --maxprocesses=8 --dist=loadfile

# Ruff's cache misses that a moved module changes the order of other files' imports.
lint: install ## ruff, mypy and import-linter
	$(BIN)/ruff check --no-cache
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

format: install ## format the code and sort its imports
	$(BIN)/ruff check --no-cache --fix-only --quiet
	$(BIN)/ruff format

gpu-check: install ## the CUDA tests and benchmarks
	$(BIN)/python -m pytest -m cuda tests/inference tests/training/test_cuda.py
	$(BIN)/python -m posekit.benchmarks.gpu

slurm-check: install ## a requeued sweep on a one-node Slurm; needs root and Debian's Slurm packages
	$(BIN)/python tests/slurm/check.py

include experiments/targets.mk
include experiments/bundled/targets.mk
