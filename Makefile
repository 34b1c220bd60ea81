PYTHON ?= python3
BIN := .venv/bin
READY := .venv/ready
# A folder of benchmark slices (see docs/results.md). Left empty, they come from the hub.
DATA ?= $(wildcard ../shared/data)
FROM := $(if $(DATA),--data-dir $(DATA))
MODELS ?= llada-8b-instruct llada-8b-base dream-7b-instruct dream-7b-base bart-mnli deberta qwen2.5-7b

.PHONY: setup demo test lint gpu-check bench results reproduce

setup: $(READY)

$(READY): pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and \
		"setsc needs Python 3.11 or later. Try: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv
	sh scripts/install-torch.sh $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[dev]"
	touch $@

demo: $(READY)
	$(BIN)/python scripts/demo.py out/demo --model minilm

# Many tests start a process, which without bytecode would compile torch every time.
# Many also wait for one, so there are more workers than a small machine has cores.
test: $(READY)
	PYTHONDONTWRITEBYTECODE= $(BIN)/python -m pytest -n 3 --dist worksteal $(ARGS)

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# It installs and downloads nothing, and uses the Python at hand where there is no .venv.
gpu-check: RUN = $(if $(wildcard $(READY)),$(BIN)/python,$(PYTHON))
gpu-check:
	@$(RUN) -c 'import sys, torch; sys.exit(not torch.cuda.is_available() and "torch finds no GPU.")'
	$(RUN) -m pytest --noconftest -q tests/test_cuda.py tests/models/test_kernels.py; tested=$$?; \
		$(RUN) -m benchmarks.gpu_targets $(ARGS) && exit $$tested

bench: $(READY)
	$(BIN)/python -m pip install --quiet --editable ".[bench]"
	$(BIN)/python -m benchmarks.million $(FROM)
	$(BIN)/python -m benchmarks.speed_diffusion $(ARGS)
	$(BIN)/python -m benchmarks.speed_nli $(FROM)
	$(BIN)/python -m benchmarks.gpu_targets --device cpu --parts host

results: $(READY)
	$(BIN)/python -m benchmarks.results $(FROM) $(ARGS)

reproduce: $(READY)
	$(BIN)/setsc eval all $(FROM) $(addprefix --model ,$(MODELS)) $(ARGS)
