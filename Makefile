# The everyday commands. Each installs what it lacks and builds what it needs; `make help` lists them.

BUILD ?= build
JOBS ?= $(shell nproc)
PYTHON ?= python3
WERROR ?= OFF
BENCH_ARGS ?=
FUZZ_SECONDS ?= 600
GRAPHS ?= 20000
# An environment named here is used as it is. It must have the same Python version as $(PYTHON).
FRAMEWORKS_VENV ?= $(BUILD)/frameworks-venv
TENSORFLOW_VENV ?= $(BUILD)/tensorflow-venv
PADDLE2_VENV ?= $(BUILD)/paddle2-venv
PADDLE3_VENV ?= $(BUILD)/paddle3-venv
RAY_VENV ?= $(BUILD)/ray-venv

VENV := $(BUILD)/venv
SANITIZED := $(BUILD)/sanitized
COMMA := ,
FRAMEWORKS := $(if $(filter file,$(origin FRAMEWORKS_VENV)),$(FRAMEWORKS_VENV)/frameworks.installed)
TENSORFLOW := $(if $(filter file,$(origin TENSORFLOW_VENV)),$(TENSORFLOW_VENV)/tensorflow.installed)
PADDLE := $(if $(filter file,$(origin PADDLE2_VENV)),$(PADDLE2_VENV)/paddle2.installed) \
          $(if $(filter file,$(origin PADDLE3_VENV)),$(PADDLE3_VENV)/paddle3.installed)
RAY := $(if $(filter file,$(origin RAY_VENV)),$(RAY_VENV)/ray.installed)
WITH_PACKAGE := PYTHONPATH="$(abspath $(BUILD))/python"
CTEST := ctest --parallel $(JOBS) --output-on-failure --no-tests=error --test-dir
DEMO := examples/demo

# $(call configure,FOLDER,OPTIONS), $(call compile,FOLDER[,TARGET]) and $(call emulate,CPU)
configure = cmake -S . -B $(1) -G Ninja --log-level=WARNING -DSTRETTO_WERROR=$(WERROR) $(2)
compile = cmake --build $(1) --parallel $(JOBS) $(if $(2),--target $(2))
# NVIDIA's libraries and compiler are not ours to check, and would take very long.
emulate = ls $(BUILD)/tests/*_test | grep -v -e /cuda_test -e /nvrtc_test | \
  xargs -t -P $(JOBS) -I {} qemu-x86_64 -cpu $(1) {} --gtest_brief=1

.DEFAULT_GOAL := build
.DELETE_ON_ERROR:
# apt and Ninja each run alone; JOBS sets the parallelism inside them.
.NOTPARALLEL:
.PHONY: help build onednn demo configure-all configure-sanitized build-all test test-full test-frameworks \
        test-tensorflow test-paddle test-ray test-install test-builds test-sanitizers test-threads test-emulated \
        test-aarch64 dist gpu-bundle test-graphs fuzz bench lint format clean

help: ## List these commands
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "make %-16s %s\n", $$1, $$2 }' Makefile

build: packages-build onednn ## Build the libraries and the command, build/bin/stretto
	$(call configure,$(BUILD))
	$(call compile,$(BUILD),stretto_cli paddle_inference_c)

onednn: ## Install oneDNN into the build folder, if there is micromamba; the onednn back end needs it
	@PYTHON=$(PYTHON) scripts/install-onednn.sh $(BUILD)

demo: build ## Classify a picture, and print the answer and the latency
	$(BUILD)/bin/stretto run $(DEMO)/shapes.onnx $(DEMO)/star.png --labels $(DEMO)/labels.txt --top 3
	$(BUILD)/bin/stretto bench $(DEMO)/shapes.onnx $(DEMO)/star.png --seconds 0.5

configure-all: packages-build packages-test onednn $(VENV)/test.installed
	$(call configure,$(BUILD),-DSTRETTO_BUILD_TESTS=ON -DSTRETTO_BUILD_PYTHON=ON \
	  -DPython_EXECUTABLE="$(abspath $(VENV))/bin/python")

build-all: configure-all ## Also build the tests and the Python package, build/python/stretto
	$(call compile,$(BUILD))

test: gpu-bundle ## Run the C++ and Python tests, and the GPU bundle on OpenCL; they need no deep-learning framework
	$(CTEST) $(BUILD)
	$(WITH_PACKAGE) $(VENV)/bin/python -m pytest
	PYTHON="$(abspath $(VENV))/bin/python" scripts/check-gpu-bundle.sh $(BUILD)/gpu-bundle

test-full: test test-frameworks test-tensorflow test-paddle test-ray test-graphs test-install test-builds test-sanitizers test-threads test-emulated test-aarch64 ## Run every check

test-frameworks: build-all $(FRAMEWORKS) ## Compare with PyTorch and ONNX Runtime, live; downloads five models
	$(WITH_PACKAGE) $(FRAMEWORKS_VENV)/bin/python -m pytest tests/frameworks

test-tensorflow: build-all $(TENSORFLOW) ## Compare with TensorFlow and Keras, live
	$(WITH_PACKAGE) $(TENSORFLOW_VENV)/bin/python -m pytest tests/tensorflow

test-paddle: build-all $(PADDLE) ## Compare with Paddle 2 and Paddle 3, live
	$(WITH_PACKAGE) $(PADDLE2_VENV)/bin/python -m pytest tests/paddle
	$(WITH_PACKAGE) $(PADDLE3_VENV)/bin/python -m pytest tests/paddle

test-ray: build-all $(RAY) ## Run a batch job and a server on a Ray cluster of two nodes, both on loopback
	$(WITH_PACKAGE) $(RAY_VENV)/bin/python -m pytest tests/ray

test-graphs: build-all $(FRAMEWORKS) ## Compare GRAPHS random graphs on every back end, and exported, with the reference
	$(WITH_PACKAGE):tests/python $(FRAMEWORKS_VENV)/bin/python -m differential --count $(GRAPHS) --jobs $(JOBS)

test-install: dist ## Install the wheel, and the libraries, in clean places, and run models with them
	PYTHON=$(PYTHON) scripts/check-install.sh $(BUILD)

test-builds: packages-build packages-test ## Build without each format and back end, and with pip from the tree and from git
	PYTHON=$(PYTHON) WERROR=$(WERROR) JOBS=$(JOBS) scripts/check-builds.sh

configure-sanitized: build-all packages-sanitizers
	$(call configure,$(SANITIZED),-DCMAKE_C_COMPILER=clang-19 -DCMAKE_CXX_COMPILER=clang++-19 \
	  -DSTRETTO_SANITIZE=address$(COMMA)undefined -DSTRETTO_FUZZ=ON -DSTRETTO_BUILD_TESTS=ON -DSTRETTO_WERROR=OFF)

# Status 1 is the command's own way to fail, so a sanitizer's report needs another.
test-sanitizers: export ASAN_OPTIONS := exitcode=99
test-sanitizers: export LSAN_OPTIONS := suppressions=$(abspath tests/foreign-leaks.txt):print_suppressions=0
test-sanitizers: export UBSAN_OPTIONS := exitcode=99:print_stacktrace=1
test-sanitizers: configure-sanitized ## Run the C++ tests and the command's under the address and undefined-behaviour sanitizers
	$(call compile,$(SANITIZED))
	$(CTEST) $(SANITIZED)
	$(WITH_PACKAGE) STRETTO_COMMAND="$(abspath $(SANITIZED))/bin/stretto" $(VENV)/bin/python -m pytest -k test_cli

test-threads: packages-build packages-test ## Run the concurrency tests under ThreadSanitizer
	$(call configure,$(BUILD)/thread,-DSTRETTO_BUILD_TESTS=ON -DSTRETTO_BUILD_CLI=OFF -DSTRETTO_SANITIZE=thread)
	$(call compile,$(BUILD)/thread,api_test runtime_test)
	GTEST_FILTER='*Concurren*' $(CTEST) $(BUILD)/thread --tests-regex '^(api|runtime)$$'

test-emulated: build-all packages-emulation ## Run the C++ tests on emulated x86-64 CPUs without SSE4 and without AVX
ifeq ($(shell uname -m),x86_64)
	$(call emulate,qemu64)
	$(call emulate,Nehalem)
else
	@echo "test-emulated concerns x86-64 builds only"
endif

test-aarch64: packages-build packages-aarch64 ## Run the operator tests on emulated Arm CPUs, with and without dot products
	cmake -S cmake/aarch64 -B $(BUILD)/aarch64 -G Ninja --log-level=WARNING -DSTRETTO_WERROR=$(WERROR)
	$(call compile,$(BUILD)/aarch64,backends_test)
	printf '%s\n' neoverse-n1 cortex-a72 | STRETTO_TEST_BACKEND=cpu xargs -t -P $(JOBS) -I {} \
	  qemu-aarch64 -L /usr/aarch64-linux-gnu -cpu {} $(BUILD)/aarch64/backends_test --gtest_brief=1

fuzz: configure-sanitized ## Fuzz each parser, or those in TARGETS, for FUZZ_SECONDS
	$(call compile,$(SANITIZED),stretto_fuzz)
	test -d $(BUILD)/fuzz/seeds || STRETTO_FUZZ_SEEDS="$(abspath $(BUILD))/fuzz/seeds" \
	  $(WITH_PACKAGE):tests/fuzz $(VENV)/bin/python -m pytest -q -p collect_seeds \
	  -k "not (opencl or differential or warning)"
	JOBS=$(JOBS) scripts/fuzz.sh $(SANITIZED)/bin/stretto_fuzz $(BUILD)/fuzz $(FUZZ_SECONDS) $(TARGETS)

dist: build-all $(VENV)/dist.installed ## Write an sdist, and from it a self-contained wheel, into build/dist
	WERROR=$(WERROR) CMAKE_BUILD_PARALLEL_LEVEL=$(JOBS) scripts/build-dist.sh $(BUILD)

gpu-bundle: build-all ## Pack build/gpu-bundle, whose `run` checks and times Stretto on another machine's GPU
	$(call compile,$(BUILD),stretto_python_stable)
	$(VENV)/bin/python scripts/gpu_bundle.py $(BUILD)

bench: build-all $(FRAMEWORKS) $(TENSORFLOW) $(PADDLE) ## Time the suite beside other engines and the frameworks; BENCH_ARGS=--help tells more
	$(WITH_PACKAGE) $(FRAMEWORKS_VENV)/bin/python -m bench --programs $(BUILD)/bench \
	  --tensorflow-python $(TENSORFLOW_VENV)/bin/python --paddle2-python $(PADDLE2_VENV)/bin/python \
	  --paddle3-python $(PADDLE3_VENV)/bin/python --json $(BUILD)/bench.json $(BENCH_ARGS)

lint: configure-all packages-lint $(VENV)/lint.installed ## Check format, lint and types; FILES=... narrows it
	$(VENV)/bin/python scripts/lint.py --build $(BUILD) --jobs $(JOBS) $(FILES)

format: packages-test packages-lint $(VENV)/lint.installed ## Reformat the C++ and Python
	$(VENV)/bin/python scripts/lint.py --fix --only clang-format --only ruff $(FILES)

clean: ## Remove the build folder, and those that pip made
	rm -rf $(BUILD) build-cp3*

packages-%:
	@scripts/install-packages.sh $*

# $(call environment,FOLDER): the rule that installs scripts/requirements/NAME.txt there, as FOLDER/NAME.installed.
define environment
$(1)/%.installed: scripts/requirements/%.txt
	test -x $$(@D)/bin/pip || $$(PYTHON) -m venv $$(@D)
	$$(@D)/bin/pip install --quiet --requirement $$<
	touch $$@
endef

$(foreach name,venv frameworks-venv tensorflow-venv paddle2-venv paddle3-venv ray-venv,\
  $(eval $(call environment,$(BUILD)/$(name))))
