SHELL := bash
PYTHON ?= python3
BIN := $(CURDIR)/.venv/bin
export PATH := $(BIN):$(PATH)
INSTALL := $(BIN)/python -m pip install --constraint envs/requirements.lock

.PHONY: run quick test test-all lint bench schema lock

run: .venv/.installed
	snakemake $(ARGS)

quick: .venv/.installed-dev
	pytest -n 2 --dist worksteal -m "not snakemake and not slow" $(ARGS)

test: CHOICE := -m "not slow"
test test-all: .venv/.installed-dev
	python -m compileall -q workflow/seedbed  # each job is a new process, and Python may be set to write no bytecode
	python -c "import seedbed.runners.sb3.fast.ppo, seedbed.runners.sb3.fast.sac"  # compiles the kernels once for all workers
	pytest -n 3 --dist worksteal $(CHOICE) $(ARGS)  # one more than two cores, since some tests wait for a scheduler

lint: .venv/.installed-dev
	ruff check .
	ruff format --check .
	mypy
	snakefmt --check Snakefile workflow/rules
	snakemake --lint

bench: .venv/.installed-dev
	python -m compileall -q workflow/seedbed  # as pip does for the peers
	python benchmarks/run_all.py $(ARGS)

schema: .venv/.installed
	python -m seedbed.config.reference

lock: .venv/.installed-dev
	{ head -n 1 envs/requirements.lock; pip freeze --exclude-editable | sed 's/+cpu$$//'; } > envs/lock.new
	mv envs/lock.new envs/requirements.lock

.venv/.installed: pyproject.toml envs/requirements.lock
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(INSTALL) --editable .
	touch $@

.venv/.installed-dev: .venv/.installed
	$(INSTALL) --editable '.[dev]'
	touch $@
