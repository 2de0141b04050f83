# Every target creates its environment first. `make CONSTRAINTS=` takes the newest libraries.
# Python 3.14 is preferred, since on 3.15 CleverCSV has to be compiled.
PYTHON ?= $(shell python$$(cat .python-version) -c '' 2>/dev/null && echo python$$(cat .python-version) || echo python3)
VENV ?= .venv
CONSTRAINTS ?= constraints.txt
PROFILE ?= quick
BIN := $(VENV)/bin
# Jupyter finds its kernel, and a notebook finds `fasttune`, on the PATH.
export PATH := $(abspath $(BIN)):$(PATH)
REQUIRE_PYTHON = -c 'import sys; sys.exit("fasttune needs Python 3.14 or later, and %s is %d.%d. $(1)" \
	% (sys.executable, *sys.version_info[:2]) if sys.version_info < (3, 14) else 0)'

.PHONY: demo test lint wheel reproduce lab site slides

demo: $(VENV)/installed-notebooks
	$(BIN)/fasttune tune bbc

# One process a core, so each keeps to one thread of its own.
test: $(VENV)/installed-test
	OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(BIN)/python -m pytest -q -n auto --maxprocesses 4 --dist worksteal

lint: $(VENV)/installed-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

wheel: $(VENV)/installed-test
	$(BIN)/python -m pip wheel -q --no-deps --wheel-dir dist .

reproduce: $(VENV)/installed-notebooks
	$(BIN)/fasttune reproduce --profile $(PROFILE)

# The whole clone is served, so that the notebooks' links to the manual work.
lab: $(VENV)/installed-notebooks
	$(BIN)/jupyter lab --ip 127.0.0.1 --config notebooks/jupyter_server_config.py \
		--ServerApp.root_dir=. notebooks/00-start-here.ipynb

# A link to a page, heading or file that does not exist stops the build.
site: $(VENV)/installed-site
	$(BIN)/sphinx-build -q -W -E -c docs -d build/sphinx/doctrees . build/site
	@echo Open build/site/index.html

slides: $(VENV)/installed-notebooks
	$(BIN)/python docs/slides.py build/slides

# The extra `test` includes the other two.
$(VENV)/installed-%: pyproject.toml $(CONSTRAINTS) | $(BIN)/python
	@$(BIN)/python $(call REQUIRE_PYTHON,Delete $(VENV) and run make again.)
	$(BIN)/python -m pip install -q $(addprefix -c ,$(CONSTRAINTS)) -e '.[$*]'
	touch $@ $(if $(filter test,$*),$(VENV)/installed-notebooks $(VENV)/installed-site)

$(BIN)/python:
	@$(PYTHON) $(call REQUIRE_PYTHON,Install a newer one or name it: make PYTHON=/path/to/python)
	$(PYTHON) -m venv $(VENV)
