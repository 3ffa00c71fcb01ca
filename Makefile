PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
DEMO := build/demo
PYTEST_FLAGS ?= -q -n auto --maxprocesses 4
# One BLAS thread for each test process, which already has a core to itself.
ONE_THREAD := OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1

.PHONY: demo test lint hub floors install

# Convert, run and verify one ONNX and one TFLite model.
demo: install
	mkdir -p $(DEMO)
	for format in onnx tflite; do \
	  $(BIN)/python models/$${format}_example.py $(DEMO)/example.$$format && \
	  $(BIN)/nnconv convert $(DEMO)/example.$$format -o $(DEMO)/$$format.nnapi && \
	  $(BIN)/nnconv run $(DEMO)/$$format.nnapi --random -o $(DEMO)/$$format.npz && \
	  $(BIN)/nnconv verify $(DEMO)/example.$$format $(DEMO)/$$format.nnapi || exit 1; \
	done

test: install
	$(ONE_THREAD) $(BIN)/python -m pytest $(PYTEST_FLAGS)

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Real transformers from the Hugging Face hub: 400 MB to download, 5 GB of memory, some minutes.
hub: install
	$(BIN)/python -m pip install -q -e ".[examples]"
	$(BIN)/python -m pytest -q -m slow tests/conversion/test_hub.py

# The tests, on the lowest version of each requirement in pyproject.toml. The stored table of
# ONNX operators follows the newest onnx, so its test is left out.
floors: FLOORS ?= build/floors
floors: EXTRAS ?= test,deploy,examples
floors:
	$(PYTHON) -m venv --clear $(FLOORS)
	grep -oE '[a-z0-9-]+>=[0-9.]+' pyproject.toml | sed 's/>=/==/' > $(FLOORS)/constraints.txt
	$(FLOORS)/bin/python -m pip install -q -c $(FLOORS)/constraints.txt -e ".[$(EXTRAS)]"
	$(ONE_THREAD) $(FLOORS)/bin/python -m pytest $(PYTEST_FLAGS) \
	  --deselect "tests/reports/test_operators.py::test_the_data_has_each_operator_with_its_present_limits[onnx]"

install: $(VENV)/installed

$(VENV)/installed: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install -q -e ".[test,lint]"
	touch $@
