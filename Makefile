PYTHON ?= python3
PORT ?= 9092
BIN := .venv/bin
PYTEST := $(BIN)/python -m pytest

# All that the demo imports. The other dependencies take as long again to install, so they follow it.
DEMO_NEEDS := confluent-kafka cyclopts filelock msgspec numba platformdirs pooch prometheus-client pyarrow rich

.PHONY: demo install compile test test-slow test-kills lint broker bench

demo: .venv/installed-demo
	@PYTHONPATH="$(CURDIR)" PYTHONDONTWRITEBYTECODE= $(BIN)/python -m awoe demo $(ARGS)
	@$(MAKE) --silent install

install: .venv/installed

# Otherwise each test process, and each command that it starts, could compile the same kernels.
compile: .venv/installed-dev
	$(BIN)/python -m awoe.pipeline.precompile

# Many tests wait for Kafka, so three processes fill two cores.
test: .venv/installed-dev
	$(PYTEST) --numprocesses 3 --dist loadfile $(ARGS)

test-slow: .venv/installed-dev
	$(PYTEST) -m slow --numprocesses 3 --dist loadfile $(ARGS)

test-kills: .venv/installed-dev
	$(PYTEST) -m kills $(ARGS)

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

broker: .venv/installed-dev
	@exec $(BIN)/python -m tests.support.broker $(PORT)

bench: .venv/installed-bench
	@$(BIN)/python -m benchmarks $(ARGS)

# What follows writes to standard error, so that `make bench > FILE` holds only the results.
$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("awoe needs Python 3.11 or later: name one with PYTHON=")'
	@$(PYTHON) -m venv .venv >&2

# Python compiles the few modules that are imported, and pip would compile them all.
# pip uses one core, and Numba shares no dependency with the others, so it is installed beside them.
.venv/installed-demo: pyproject.toml | $(BIN)/pip
	@echo "Installing what the demo needs in .venv" >&2
	@$(BIN)/python -c 'import tomllib; print(*tomllib.load(open("$<", "rb"))["project"]["dependencies"], sep="\n")' \
		| sed 's/\[.*\]//' > .venv/constraints.txt
	@printf '%s\n' numba '$(filter-out numba,$(DEMO_NEEDS))' | xargs -L 1 -P 2 \
		$(BIN)/pip install --quiet --disable-pip-version-check --no-compile --constraint .venv/constraints.txt >&2
	@touch $@

.venv/installed: pyproject.toml | $(BIN)/pip
	@echo "Installing awoe in .venv" >&2
	@$(BIN)/pip install --quiet --editable . >&2
	@touch $@ .venv/installed-demo

.venv/installed-dev: pyproject.toml | $(BIN)/pip
	@echo "Installing awoe and its development tools in .venv" >&2
	@$(BIN)/pip install --quiet --no-compile --editable '.[dev]' >&2
	@touch $@ .venv/installed .venv/installed-demo

.venv/installed-bench: .venv/installed-dev
	@echo "Installing the benchmarks' peers in .venv" >&2
	@$(BIN)/pip install --quiet --editable '.[dev,bench]' >&2
	@touch $@
