PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
FOLDERS := agents credal curiosity envs scripts
# mypy cannot follow the editable install, so it reads the folders through links named as installed.
LINKS := $(VENV)/links

.PHONY: demo test lint

demo: $(VENV)/.core
	$(BIN)/curiogym demo

test: lint
	$(BIN)/pytest -n 2

lint: $(VENV)/.test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	mkdir -p $(LINKS)/curiogym && ln -sf $(abspath $(FOLDERS)) $(LINKS)/curiogym
	MYPYPATH=$(LINKS) $(BIN)/mypy $(addprefix -p curiogym.,$(FOLDERS))

$(VENV)/.core: pyproject.toml constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install -c constraints.txt -e .
	touch $@

$(VENV)/.test: $(VENV)/.core
	$(BIN)/pip install -c constraints.txt -e ".[test]"
	touch $@
