# Each target sets up .venv first. Python 3.14 is all that the machine needs.
PYTHON ?= python$(shell cat .python-version)
# On Linux, PyPI's torch brings gigabytes of CUDA, which only a GPU needs. For the CPU build:
#   make demo TORCH_INDEX=https://download.pytorch.org/whl/cpu
TORCH_INDEX ?=
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check

.PHONY: demo test airflow

demo: .venv/.installed
	$(BIN)/rulegen demo

test: .venv/.installed-test
	$(BIN)/python -m pytest --numprocesses 2 --dist loadfile

airflow: .venv/.installed-airflow
	$(BIN)/python dags/start_local.py

$(BIN)/pip:
	@command -v $(PYTHON) >/dev/null || { echo 'rulegen needs $(PYTHON). Install it, or give its path as PYTHON=...'; exit 1; }
	$(PYTHON) -m venv .venv
	$(if $(TORCH_INDEX),$(INSTALL) --no-deps --index-url $(TORCH_INDEX) 'torch==2.15.*')

.venv/.installed-test: EXTRAS := [test,airflow,postgres,s3]
.venv/.installed-airflow: EXTRAS := [airflow,graph]
.venv/.installed .venv/.installed-test .venv/.installed-airflow: pyproject.toml | $(BIN)/pip
	@echo 'Installing into .venv, which takes a few minutes the first time.'
	$(INSTALL) --editable '.$(EXTRAS)'
	@touch $@
