# Every target sets up what it needs, in a virtual environment of its own, from Python 3.11 or
# later, make and a C compiler. PYTHON and CC choose those; PYTEST_FLAGS goes to pytest.

PYTHON ?= python3

DEMO := .venv-demo
DEV := .venv-dev

# Folders are listed too, so that removing a file causes a build.
BUILD_INPUTS := setup.py $(shell find csrc)
C_FILES := $(filter %.c %.h %.inc,$(BUILD_INPUTS)) $(wildcard tests/sanitizers/*.[ch])

PIP := bin/python -m pip install --quiet --disable-pip-version-check
# The build tools stay in the environment, so that a change to the C needs no network.
INSTALL := $(PIP) --no-build-isolation --editable
PARALLEL := --numprocesses auto --maxprocesses 8 $(PYTEST_FLAGS)
PYTEST := $(DEV)/bin/python -m pytest -q $(PARALLEL)
# Takes the name of another build and arguments for pytest; see docs/platforms.md.
VARIANT := $(DEV)/bin/python tools/variants.py

BUILD_TOOLS = $(shell sed -n 's/^requires = \[\(.*\)\]/\1/p' pyproject.toml | tr -d ,)
TORCH_CPU = $(shell grep -o 'torch==[0-9.]*' pyproject.toml)+cpu

.PHONY: help demo test test-reference test-all test-install fuzz accuracy docs lint clean
.PHONY: sanitize sanitize-quick sanitize-pools test-platforms test-clang test-aarch64 test-older-x86
.NOTPARALLEL:

help:
	@echo "make demo            a short tour and a quick benchmark"
	@echo "make test            the tests that need neither PyTorch nor a download"
	@echo "make test-reference  the tests that do"
	@echo "make test-all        both"
	@echo "make test-install    install from a wheel, an sdist and git, and try each; slow"
	@echo "make test-platforms  test-clang, test-aarch64 and test-older-x86; slow"
	@echo "make sanitize        the tests under ASan and UBSan, and threads under TSan; slow"
	@echo "make sanitize-quick  the part of that which CI runs"
	@echo "make fuzz            feed the parsers and the public functions random input"
	@echo "make accuracy        measure the math functions on every float32; slow"
	@echo "make docs            write docs/reference/ from the docstrings"
	@echo "make lint            ruff, mypy and clang-format"
	@echo "make clean           remove the environments and all that was built"

demo: $(DEMO)/built $(DEMO)/with-numpy
	@$(DEMO)/bin/python examples/tour.py
	@printf '\n== A quick benchmark; `$(DEMO)/bin/strida bench --help` has more ==\n'
	@$(DEMO)/bin/python -m strida bench --vs numpy \
		'stream/add/f32,stream/exp/f32/1M,transposed-copy/f32/1M,rows3-add/f32/1M,sum-all/f32/1M,square/f32/512'

test: $(DEV)/built $(DEV)/with-test
	$(PYTEST) -m "not reference"

test-reference: $(DEV)/built $(DEV)/with-test $(DEV)/with-reference
	$(PYTEST) -m reference

test-all: test test-reference

test-install:
	$(PYTHON) tools/try_installs.py

test-platforms: test-clang test-aarch64 test-older-x86

test-clang: build/digests.json
	$(VARIANT) clang $(PARALLEL) tests/platforms

test-aarch64: build/digests.json
	$(VARIANT) aarch64 $(PARALLEL) tests/platforms

test-older-x86: build/digests.json
	$(VARIANT) nehalem $(PYTEST_FLAGS) tests/platforms
	$(VARIANT) haswell $(PYTEST_FLAGS) tests/platforms -k "not generic"

build/digests.json: $(DEV)/built $(DEV)/with-test $(shell find src tests -name '*.py')
	PYTHONPATH=tests $(DEV)/bin/python -m platforms.digests

# Each run starts with planted faults, which the sanitizer must report.
ADDRESS := $(VARIANT) address $(PARALLEL) tests/sanitizers/test_address_faults.py
THREAD := $(VARIANT) thread $(PARALLEL) tests/sanitizers/test_thread_faults.py

sanitize: sanitize-pools
	$(ADDRESS) $(wildcard tests/test_*.py) -m "not reference"
	$(THREAD) tests/sanitizers/test_threaded_rows.py -m "not reference" -k "thread or concurrent" \
		$(filter-out tests/test_table.py,$(wildcard tests/test_*.py))

sanitize-quick: sanitize-pools
	$(ADDRESS) tests/test_table.py -k "test_address_faults or test_values"

sanitize-pools: $(DEV)/built $(DEV)/with-test
	$(PYTEST) tests/sanitizers/test_pools.py

fuzz: $(DEV)/built $(DEV)/with-test
	PYTHONPATH=tests $(DEV)/bin/python -m fuzz $(FUZZ_FLAGS)

accuracy: $(DEV)/built $(DEV)/with-test
	PYTHONPATH=tests $(DEV)/bin/python -m accuracy $(ACCURACY_FLAGS)

docs: $(DEV)/built
	$(DEV)/bin/python tools/write_reference.py

lint: $(DEV)/built $(DEV)/with-test $(DEV)/with-lint
	$(DEV)/bin/ruff check
	$(DEV)/bin/ruff format --check
	$(DEV)/bin/python -m mypy
	@echo clang-format --dry-run --Werror csrc
	@$(DEV)/bin/clang-format --dry-run --Werror $(C_FILES)

clean:
	rm -rf $(DEMO) $(DEV) build dist src/*.egg-info src/strida/*.so src/strida/*.libs .hypothesis .*_cache
	find src tests examples -name __pycache__ -prune -exec rm -rf {} +

$(DEMO)/created $(DEV)/created: pyproject.toml
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("strida needs Python 3.11 or later: name one with PYTHON=")'
	$(PYTHON) -m venv $(@D)
	$(@D)/$(PIP) $(BUILD_TOOLS)
	@touch $@

$(DEMO)/built $(DEV)/built: %/built: %/created $(BUILD_INPUTS)
	@echo "Compiling the kernels, which takes a few minutes the first time"
	$(@D)/$(INSTALL) .
	@touch $@

$(DEMO)/with-numpy: $(DEMO)/created
	$(@D)/$(PIP) numpy
	@touch $@

$(DEV)/with-test $(DEV)/with-lint: $(DEV)/with-%: $(DEV)/created
	$(@D)/$(INSTALL) '.[$*]'
	@touch $@

# On Linux, PyPI's torch brings gigabytes of CUDA. Take the CPU build from wherever pip is set up
# to look, or else from PyTorch's own index; the second step then finds torch in place.
$(DEV)/with-reference: $(DEV)/created
ifeq ($(shell uname -s),Linux)
	$(@D)/$(PIP) --no-deps $(TORCH_CPU) 2>/dev/null || \
		$(@D)/$(PIP) --no-deps $(TORCH_CPU) --index-url https://download.pytorch.org/whl/cpu
endif
	$(@D)/$(INSTALL) '.[examples,reference]'
	@touch $@
