PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check -c constraints.txt -e
BENCHMARKS ?= runs tables transforms scenarios intervals cascade workbench local_accuracy scale cluster

.PHONY: demo lab test lint bench

demo: .venv/trust.installed
	@mkdir -p output
	@PATH="$(CURDIR)/$(BIN):$$PATH" papermill notebooks/batch.ipynb output/demo.ipynb \
		--log-output --no-progress-bar --log-level WARNING --stdout-file - \
		-p input data/synthetic_reviews.csv -p columns text -p keep_all True \
		-p discover output/demo-codes.xlsx -p several True -p model local:match \
		-p by store -p over date:month -p score rating \
		-p output output/demo.xlsx -p brief output/demo.html

lab: .venv/all.installed
	$(BIN)/rowsight lab $(LAB_OPTIONS)

test: .venv/dev.installed
	$(BIN)/pytest -n 2 --dist loadfile

lint: .venv/dev.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/dev.installed
	for name in $(BENCHMARKS); do $(BIN)/python -m benchmarks.$$name || exit 1; done

.venv/%.installed: pyproject.toml constraints.txt
	@test -x $(BIN)/python || $(PYTHON) -m venv .venv
	@echo "Installing Rowsight with its extra '$*' into .venv; this takes a minute or two."
	$(INSTALL) ".[$*]"
	@touch $@
