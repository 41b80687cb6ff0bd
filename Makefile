BIN := .venv/bin
INSTALLED := .venv/installed
export UV_COMPILE_BYTECODE ?= 1

# One folder for each log, so that a second log does not meet the first one's run.
DEMO_LOG := $(or $(LOG),runs/shop.csv)
OUT ?= runs/demo$(if $(LOG),-$(firstword $(shell cksum < "$(LOG)")))

.PHONY: install text-model demo test lint bench bench-gpu cluster-up cluster-down

install: $(INSTALLED)

$(INSTALLED): pyproject.toml .python-version scripts/install.sh
	scripts/install.sh .venv $(shell cat .python-version) --editable '.[dev]'
	touch $@

# The default encoder of item text. Without it, `make test` skips the test that uses it.
text-model: install
	$(BIN)/python -c 'from seqrec.data.item_text import DEFAULT_ENCODER as name; \
	    import sentence_transformers as library; library.SentenceTransformer(name)'

demo: install
	$(if $(LOG),,mkdir -p runs && $(BIN)/python -m seqrec.data.synthetic $(DEMO_LOG))
	$(BIN)/seqrec run "$(DEMO_LOG)" --out "$(OUT)" --workers 2

test: install
	$(BIN)/python -m pytest --numprocesses=2 --dist=loadgroup --no-loadscope-reorder $(ARGS)

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: install
	$(BIN)/python -m benchmarks $(ARGS)

bench-gpu: install
	PYTHON=$(BIN)/python scripts/gpu.sh

cluster-up: install
	$(BIN)/python scripts/local_cluster.py up $(if $(PORT),--port=$(PORT))

cluster-down: install
	$(BIN)/python scripts/local_cluster.py down
