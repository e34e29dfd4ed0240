PYTHON ?= python3
BIN := .venv/bin

.PHONY: train test test-quick test-slurm test-windows lint

# Pong counts as solved at 18. Later flags win, so ARGS can replace any of these.
train: .venv/.train
	$(BIN)/python main.py --env PongNoFrameskip-v4 --algo ppo --target-reward solved --max-time 30m $(ARGS)

test: .venv/.test
	$(BIN)/python -m pytest -n 2 $(ARGS)

test-quick: .venv/.test
	$(BIN)/python -m pytest -n 2 -m "not slow" $(ARGS)

# On a real Slurm cluster of one node, which it starts and stops. See docs/slurm.md.
test-slurm: .venv/.test
	tests/slurm/cluster.sh $(BIN)/python -m pytest tests/slurm/on_cluster.py $(ARGS)

# The same tests, in Windows Python under Wine. See docs/windows.md.
test-windows:
	tests/windows/wine.sh -m pytest -n 2 --dist worksteal --timeout 900 $(ARGS)

lint: .venv/.test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "a3c needs Python 3.11 or later; try: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv

.venv/.train: requirements.txt | $(BIN)/python
	$(BIN)/python -m pip install -r requirements.txt
	touch $@

.venv/.test: requirements.txt tests/requirements.txt | $(BIN)/python
	$(BIN)/python -m pip install -r tests/requirements.txt
	touch $@ .venv/.train
