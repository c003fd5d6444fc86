# Every target sets up .venv/ first, if need be.
PYTHON ?= python$(shell cat .python-version)
export PATH := $(CURDIR)/.venv/bin:$(PATH)
BIN := .venv/bin
READY := .venv/.installed

.PHONY: demo reproduce test lint bench reference install lock

demo: $(READY)  ## the whole workflow on synthetic data
	$(BIN)/snakemake --cores all --config 'datasets=[demo,demo-long]'

reproduce: $(READY)  ## every table and figure
	$(BIN)/snakemake --cores all

test: $(READY)  ## with HARFLOW_MIRROR set, on real data too
	$(BIN)/pytest -q -n auto --maxprocesses 4 --dist worksteal

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/snakefmt --check Snakefile src/harflow/workflow/rules

bench: $(READY) .venv-bench/.installed  ## prints the tables of docs/results.md
	$(BIN)/python benchmarks/clique_speed.py
	.venv-bench/bin/python benchmarks/skeleton_peers.py --turns 2
	$(BIN)/python benchmarks/kernel_train.py
	$(BIN)/python benchmarks/kernel_scale.py
	$(BIN)/python benchmarks/against_release.py
	$(BIN)/python benchmarks/timeline_peers.py logs/timeline-peers
	$(BIN)/python benchmarks/timeline_scale.py
	$(BIN)/python benchmarks/long_files.py
	$(BIN)/python benchmarks/interfaces.py
	$(BIN)/python benchmarks/large_inputs.py
	$(BIN)/python benchmarks/whole_runs.py $$(mktemp -d)

reference: $(READY)  ## refreshes results/reference/, and the figures that the docs take from it
	$(BIN)/snakemake --cores all reference
	$(BIN)/python docs/refresh.py

install: $(READY)

$(READY): requirements.lock pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet -r requirements.lock -e .
	touch $@

# aeon needs an older scikit-learn, so the peers have an environment of their own.
.venv-bench/.installed: benchmarks/requirements.txt
	$(PYTHON) -m venv .venv-bench
	.venv-bench/bin/pip install --quiet -r benchmarks/requirements.txt
	.venv-bench/bin/pip install --quiet --no-deps -e .
	touch $@

lock:  ## pins what is installed in .venv/
	sed -i.old '2,$$d' requirements.lock && rm requirements.lock.old
	$(BIN)/pip freeze --exclude-editable | sed 's/+cpu$$//' | grep -Ev '^(nvidia-|cuda-|triton)' >> requirements.lock
