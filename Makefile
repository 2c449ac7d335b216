PYTHON ?= python3
BIN := .venv/bin
INSTALLER ?= $(BIN)/python -m pip install --disable-pip-version-check --no-compile
SERVERS ?= .venv/servers
CONDA := micromamba create --quiet --yes --override-channels --channel conda-forge --prefix
BENCHMARKS ?= runs tables transforms scenarios masking intervals corrections improving findings \
	quotes matcher messy themes new_topics brief savings non_answers cascade study workbench \
	local_accuracy scale cluster

.PHONY: demo lab test test-fast test-servers servers lint pins bench

demo: .venv/plain.installed
	@mkdir -p output
	@PATH="$(CURDIR)/$(BIN):$$PATH" papermill notebooks/batch.ipynb output/demo.ipynb \
		--log-output --no-progress-bar --log-level WARNING --stdout-file - \
		-p input data/synthetic_reviews.csv -p columns text -p keep_all True \
		-p discover output/demo-codes.xlsx -p several True -p tone True -p model local:match \
		-p by store -p over date:month -p score rating \
		-p output output/demo.xlsx -p brief output/demo.html -p slides output/demo.pptx

lab: .venv/all.installed
	$(BIN)/rowsight lab $(LAB_OPTIONS)

test: .venv/dev.installed
	$(BIN)/pytest -n 2 --dist loadfile --no-loadscope-reorder -m "$(MARKS)"

# No browser, install, server or language model.
test-fast: .venv/dev.installed
	$(BIN)/pytest -n 2 --dist loadfile -m "not slow and not long"

# Real Ollama, llama.cpp and LiteLLM servers. micromamba installs the first two.
test-servers: .venv/dev.installed servers
	ROWSIGHT_TEST_SERVERS="$(abspath $(SERVERS))" $(BIN)/pytest tests/servers

servers: $(SERVERS)/litellm.ready $(SERVERS)/conda.ready

lint: .venv/dev.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

pins: .venv/dev.installed
	$(BIN)/python .ci/check_pins.py

bench: .venv/dev.installed
	for name in $(BENCHMARKS); do $(BIN)/python -m benchmarks.$$name || exit 1; done

# Apart, since Ollama would load llama.cpp's libraries in place of its own, and abort.
$(SERVERS)/conda.ready:
	@command -v micromamba >/dev/null || { echo "Install micromamba first: it fetches Ollama and llama.cpp."; exit 1; }
	$(CONDA) "$(abspath $(SERVERS))/ollama" 'ollama=0.24.0=cpu*'
	$(CONDA) "$(abspath $(SERVERS))/llama.cpp" 'llama.cpp=9222=cpu*'
	@touch $@

# In an environment of its own, since it pins libraries that we use too.
$(SERVERS)/litellm.ready:
	$(PYTHON) -m venv $(SERVERS)/litellm
	$(SERVERS)/litellm/bin/python -m pip install --quiet --disable-pip-version-check --no-compile \
		'litellm[proxy]==1.108.22'
	@touch $@

.venv/%.installed: pyproject.toml constraints.txt
	@test -x $(BIN)/python || $(PYTHON) -m venv .venv
	@echo "Installing Rowsight ($*) into .venv; this takes a minute or two."
	$(INSTALLER) --quiet -c constraints.txt -e $(if $(filter plain,$*),.,".[$*]")
	@touch $@
