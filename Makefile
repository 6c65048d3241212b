PYTHON ?= python$(file < .python-version)
BIN := .venv/bin

.PHONY: install demo test test-fast

install: .venv/installed

# --overrides installs the latest numpy although bilby_pipe caps it, so that one environment runs every test.
.venv/installed: .python-version pyproject.toml constraints.txt
	$(PYTHON) -m venv --clear .venv
	$(BIN)/pip install --quiet --constraint constraints.txt uv
	$(BIN)/uv pip install --quiet --python $(BIN)/python --overrides constraints.txt --editable '.[bilby-pipe,test]'
	$(BIN)/python -W ignore -m compileall -q -j 0 -x /tests/ flexray .venv/lib
	touch $@

demo: install
	$(BIN)/flexray run examples/demo.toml --outdir outdir-demo

test: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --num-workers 2
	$(BIN)/lint-imports --no-cache
	OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist worksteal

test-fast: install
	OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -m fast
