PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint docs bench catalogue

demo: .venv/.installed
	mkdir -p demo
	rm -f demo/results.csv demo/running.csv
	$(BIN)/shortblock train --channel relay --k 8 --n 7 --csi fading -o demo/relay8.safetensors --force
	@echo "The papers' relay, whose loop is emptied after each block:"
	$(BIN)/shortblock simulate demo/relay8.safetensors published-8 qpsk+hamming:hard qpsk+hamming \
		--channel relay --ebn0 30 --rsi -60:10:20 -o demo/results.csv
	$(BIN)/shortblock plot demo/results.csv -o demo/ber.png
	@echo "A running relay, whose fades hold for 16 blocks:"
	$(BIN)/shortblock simulate matched-8-frames demo/relay8.safetensors qpsk+hamming:hard qpsk+hamming \
		--coherence 16 --ebn0 30 --rsi -20:10:10 -o demo/running.csv
	$(BIN)/shortblock plot demo/running.csv -o demo/running.png

test: lint docs
	OMP_NUM_THREADS=1 $(BIN)/pytest -q -n 2

lint: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/.installed-dev
	$(BIN)/mkdocs build

bench: .venv/.installed .venv-keras/.installed
	$(BIN)/python benchmarks/relay_speed.py --keras .venv-keras/bin/python

catalogue: .venv/.installed
	$(BIN)/python scripts/build_catalogue.py

# The benchmark's rival lives apart, so that TensorFlow is never a dependency.
.venv-keras/.installed:
	$(PYTHON) -m venv .venv-keras
	.venv-keras/bin/pip install -q tensorflow keras
	touch $@

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and \
		"shortblock needs Python 3.11 or later, not %d.%d: run make PYTHON=python3.11" % sys.version_info[:2])'
	$(PYTHON) -m venv .venv

.venv/.torch: constraints.txt | $(BIN)/pip
	@echo "Fetching torch. On Linux its usual build brings about 3 GB of CUDA. With no NVIDIA GPU, stop and"
	@echo "add TORCH_INDEX=https://download.pytorch.org/whl/cpu to this command, for a build of 200 MB."
	$(BIN)/pip install -c constraints.txt $(if $(TORCH_INDEX),--index-url $(TORCH_INDEX)) 'torch>=2.9.1'
	touch $@

.venv/.installed: pyproject.toml .venv/.torch
	$(BIN)/pip install -c constraints.txt -e .
	touch $@

.venv/.installed-dev: pyproject.toml .venv/.torch
	$(BIN)/pip install -c constraints.txt -e '.[dev]'
	touch $@ .venv/.installed
