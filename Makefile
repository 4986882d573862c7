PYTHON ?= python3
VENV ?= .venv
BIN := $(abspath $(VENV))/bin
BASE ?= HEAD~1
# These pin OpenBLAS to an older CPU's kernels, which would distort a benchmark.
ASV := cd asv_bench && env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE $(BIN)/asv

.PHONY: demo test lint test-kernels test-install examples api bench-quick bench-compare bench-peers bench-survey bench-first-calls

demo: $(VENV)/.demo
	$(BIN)/python examples/photo_patches.py

test: $(VENV)/.test
	$(BIN)/python -m pytest -q

lint: $(VENV)/.check
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	PYTHONPATH=.:src_numba $(BIN)/lint-imports

# With bounds checking, and at the vector widths of other CPUs.
test-kernels: $(VENV)/.test
	NUMBA_BOUNDSCHECK=1 $(BIN)/python -m pytest -q tests/kernels
	FASTFEAT_VECTOR_BYTES=32 $(BIN)/python -m pytest -q tests/kernels --ignore tests/kernels/test_cache.py
	FASTFEAT_VECTOR_BYTES=64 $(BIN)/python -m pytest -q tests/kernels --ignore tests/kernels/test_cache.py
	NUMBA_CPU_NAME=generic $(BIN)/python -m pytest -q tests/kernels --ignore tests/kernels/test_cache.py

# Away from the checkout: the built wheel with only its own dependencies, then the last commit with every extra.
test-install: $(VENV)/.check
	set -e; folder=$$(mktemp -d); trap 'rm -rf "$$folder"' EXIT; \
	$(BIN)/python -m build -q --outdir "$$folder"; \
	cp examples/quick_start.py examples/table_to_features.py "$$folder"; cd "$$folder"; \
	$(PYTHON) -m venv env; env/bin/pip install -q "pip>=25.1"; env/bin/pip install -q ./*.whl; env/bin/python quick_start.py; \
	env/bin/pip uninstall -qy fastfeat; env/bin/pip install -q "fastfeat[all] @ git+file://$(CURDIR)"; \
	env/bin/python table_to_features.py

examples: $(VENV)/.test
	set -e; for example in $(filter-out %/photo_patches.py,$(wildcard examples/*.py)); do \
	echo $$example; MPLBACKEND=agg $(BIN)/python $$example; done

api: $(VENV)/.test
	$(BIN)/python docs/generate_api.py

bench-quick: $(VENV)/.check $(VENV)/.test
	$(ASV) machine --yes > /dev/null
	$(ASV) run --python=same --quick --show-stderr

bench-compare: $(VENV)/.check
	$(ASV) machine --yes > /dev/null
	$(ASV) continuous --factor 1.25 --interleave-rounds --show-stderr $(if $(ONLY),--bench '$(ONLY)') $(BASE) HEAD

bench-peers: $(VENV)/.peers
	$(BIN)/python asv_bench/peers.py '$(ONLY)'

bench-survey: $(VENV)/.test
	$(BIN)/python asv_bench/survey.py '$(ONLY)'

bench-first-calls: $(VENV)/.test
	$(BIN)/python asv_bench/first_calls.py '$(ONLY)'

$(VENV)/pyvenv.cfg:
	$(PYTHON) -m venv $(VENV)

# One stamp for each dependency group of pyproject.toml.
$(VENV)/.%: pyproject.toml | $(VENV)/pyvenv.cfg
	$(BIN)/python -m pip install -q "pip>=25.1"
	$(BIN)/python -m pip install -q -e ".[all]" --group $*
	touch $@
