PYTHON ?= python3
BIN := .venv/bin
CROSS_CC := aarch64-linux-gnu-gcc
# Without a bytecode cache, each worker rewrites every test module and plugin at every start.
PYTEST := env -u PYTHONDONTWRITEBYTECODE $(BIN)/python -m pytest --numprocesses 2
HOOKS := importdiag/lib/libimportdiag_preload.so
# An environment of its own, so that a release need not install the tests' dependencies.
PACKAGING := build/packaging

.PHONY: demo test test-fast test-platforms lint budget bench wheels install

demo: install
	$(BIN)/importdiag --python $(BIN)/python torch

test: install
	$(PYTEST) --dist worksteal $(ARGS)

test-fast: install
	$(PYTEST) --dist loadfile -m "not live" --hypothesis-profile quick $(ARGS)

# It installs Wine, gVisor and older Pythons, so it needs micromamba, and root or sudo.
test-platforms: install
	$(BIN)/python tests/platforms/everywhere.py $(ARGS)

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/python native_hooks/compile_libraries.py build/strict -Werror
	if command -v $(CROSS_CC); then \
		CC=$(CROSS_CC) $(BIN)/python native_hooks/compile_libraries.py build/aarch64 -Werror; fi
	if command -v actionlint; then actionlint .github/workflows/*.yml; fi

budget: install
	$(BIN)/importdiag check --python $(BIN)/python

bench: install
	$(BIN)/python -m pip install --quiet --editable '.[dev,bench]'
	mkdir -p build/bench
	$(BIN)/python benchmarks/overhead.py --output build/bench/overhead.json
	$(BIN)/python benchmarks/scale.py --output build/bench/scale.json
	$(BIN)/python benchmarks/slow_calls.py --output build/bench/slow_calls.json
	$(BIN)/python benchmarks/containment.py --output build/bench/containment.json

# auditwheel only sets the tag. It refuses a wheel that lacks the hooks or needs a glibc after 2.17.
wheels: $(PACKAGING)/installed
	rm -rf dist build/wheel
	$(PACKAGING)/bin/python -m build --outdir build/wheel
	$(PACKAGING)/bin/auditwheel repair --plat manylinux2014_$$(uname -m) --only-plat \
		--patcher none --wheel-dir dist build/wheel/*.whl
	mv build/wheel/*.tar.gz dist
	HATCH_BUILD_NO_HOOKS=true $(PACKAGING)/bin/python -m build --wheel --outdir dist

$(PACKAGING)/installed:
	$(PYTHON) -m venv $(PACKAGING)
	$(PACKAGING)/bin/python -m pip install --quiet 'auditwheel>=6.8' build
	touch $@

install: .venv/installed $(HOOKS)

.venv/installed: pyproject.toml
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --editable '.[dev]'
	touch $@

# The leading dash: without a compiler, importdiag still works and says what it cannot see.
$(HOOKS): $(wildcard native_hooks/*/*.[ch] native_hooks/*/*/*.[ch]) | .venv/installed
	-$(BIN)/python native_hooks/compile_libraries.py importdiag/lib
