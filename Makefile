PYTHON ?= python3
BIN := .venv/bin
READY := .venv/ready
# A folder of benchmark slices (see docs/results.md). Left empty, they come from the hub.
DATA ?= $(wildcard ../shared/data)
FROM := $(if $(DATA),--data-dir $(DATA))

.PHONY: setup demo test lint bench results reproduce

setup: $(READY)

$(READY): pyproject.toml
	$(PYTHON) -m venv .venv
	sh scripts/install-torch.sh $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[dev]"
	touch $@

demo: $(READY)
	mkdir -p out
	$(BIN)/setsc classify examples/messages.csv --labels examples/labels.txt
	$(BIN)/setsc calibrate examples/dev.csv --labels examples/labels.txt -o out/profile.json
	$(BIN)/setsc eval examples/test.csv --profile out/profile.json --report out/report

test: $(READY)
	$(BIN)/python -m pytest -n 2 $(ARGS)

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

bench: $(READY)
	$(BIN)/python -m benchmarks.speed_diffusion $(ARGS)
	$(BIN)/python -m benchmarks.speed_nli $(FROM)

results: $(READY)
	$(BIN)/python -m benchmarks.results $(FROM) $(ARGS)

reproduce: $(READY)
	$(BIN)/python -m benchmarks.reproduce $(FROM) $(if $(MODELS),--models $(MODELS)) $(ARGS)
