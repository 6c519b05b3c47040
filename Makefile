# Every target sets up what it needs in .venv. It takes Python and make, nothing else.
PYTHON ?= python$(shell cat .python-version)
OLDEST := 3.13
OLDEST_PYTHON ?= python$(OLDEST)
BIN := .venv/bin
INSTALL := $(BIN)/uv pip install --quiet --compile-bytecode --python $(BIN)/python -c constraints.txt
COMPILE := $(BIN)/uv pip compile pyproject.toml --quiet --python-version $(OLDEST) --all-extras \
	--no-header --no-annotate
OUTPUT ?= output/scored.csv

# The shell reads these from its environment, so that no character in a path is special.
export DATA CONFIG MODEL KEEP OUTPUT
OPTIONS = $${CONFIG:+--config "$$CONFIG"} $${MODEL:+--model "$$MODEL"}
TABLE = $${DATA:+"$$DATA"} $${KEEP:+--keep "$$KEEP"} $(OPTIONS) $(ARGS)

# Two workers fill two cores, and the idle threads of BLAS would spin on them.
quick test oldest: export OPENBLAS_NUM_THREADS = 1

.PHONY: help install train score up quick test oldest lint format bench kills pins

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z]+:.*## / {printf "  make %-8s %s\n", $$1, $$2}' Makefile
	@echo "Variables: DATA=table CONFIG=file MODEL=name KEEP=column OUTPUT=file ARGS='more options'"

install: .venv/.product ## Install Rankfold into .venv

train: .venv/.product ## Train and register a model on DATA, or on a demo table
	@$(BIN)/rankfold train $(TABLE)

score: .venv/.product ## Score DATA, or the demo batch, into OUTPUT
	@$(BIN)/rankfold score --output "$$OUTPUT" $(TABLE)

up: .venv/.product ## Run the schedules, Prefect's UI and MLflow's UI
	@exec $(BIN)/rankfold up $(OPTIONS) $(ARGS)

quick: .venv/.dev ## Run the tests that start no server, in about a minute
	$(BIN)/pytest --numprocesses 2 -m "not slow" $(ARGS)

test: .venv/.dev ## Run all the tests
	$(BIN)/pytest --numprocesses 2 --dist loadfile $(ARGS)

oldest: .venv/.oldest ## Run the quick tests and the wheel on the oldest Python and libraries that are allowed
	.venv/oldest/bin/pytest --numprocesses 2 -m "not slow" $(ARGS)
	.venv/oldest/bin/pytest tests/operations/test_installed.py

lint: .venv/.dev ## Check style, types and layers
	$(BIN)/ruff format --check .
	$(BIN)/ruff check .
	$(BIN)/mypy
	$(BIN)/lint-imports

format: .venv/.dev ## Format the code
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .

bench: .venv/.bench ## Time Rankfold beside its peers
	$(BIN)/python -m benchmarks $(ARGS)

kills: .venv/.dev ## Kill training and scoring fifty times, and check that nothing is lost
	$(BIN)/pytest tests/operations/test_kills.py --kills 50 $(ARGS)

pins: $(BIN)/uv ## Bring the pinned versions in line with pyproject.toml (ARGS=--upgrade: newest)
	$(COMPILE) --universal --group dev --group bench -o constraints.txt $(ARGS)
	$(COMPILE) --resolution lowest-direct --only-binary :all: --group test -o tests/oldest.txt $(ARGS)

$(BIN)/uv:
	@command -v $(PYTHON) >/dev/null || \
		{ echo "There is no $(PYTHON). Install it, or name another with PYTHON=..." >&2; exit 1; }
	@echo "Setting up .venv (once)" >&2
	@$(PYTHON) -m venv .venv
	@$(BIN)/pip install --quiet --disable-pip-version-check -c constraints.txt uv

.venv/.dev: EXTRAS = --all-extras --group dev
.venv/.bench: EXTRAS = --all-extras --group bench
.venv/.product .venv/.dev .venv/.bench: pyproject.toml constraints.txt | $(BIN)/uv
	@$(INSTALL) -e . -r pyproject.toml $(EXTRAS)
	@$(BIN)/python -m compileall -q src
	@touch $@

.venv/.oldest: pyproject.toml tests/oldest.txt | $(BIN)/uv
	@$(BIN)/uv venv --quiet --clear --python $(OLDEST_PYTHON) .venv/oldest
	@$(BIN)/uv pip install --quiet --python .venv/oldest/bin/python -r tests/oldest.txt -e .
	@touch $@
