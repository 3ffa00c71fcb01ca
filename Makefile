PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
DEMO := build/demo

.PHONY: demo test lint install

# Convert, run and verify one ONNX and one TFLite model.
demo: install
	mkdir -p $(DEMO)
	for format in onnx tflite; do \
	  $(BIN)/python models/$${format}_example.py $(DEMO)/example.$$format && \
	  $(BIN)/nnconv convert $(DEMO)/example.$$format -o $(DEMO)/$$format.nnapi && \
	  $(BIN)/nnconv run $(DEMO)/$$format.nnapi --random -o $(DEMO)/$$format.npz && \
	  $(BIN)/nnconv verify $(DEMO)/example.$$format $(DEMO)/$$format.nnapi || exit 1; \
	done

# One BLAS thread for each test process, which already has a core to itself.
test: install
	OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(BIN)/python -m pytest -q -n auto --maxprocesses 4

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

install: $(VENV)/installed

$(VENV)/installed: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install -q -e ".[test,lint]"
	touch $@
