# Every target sets up what it needs, in $(VENV) and $(BUILD).
PYTHON ?= python3
VENV ?= .venv
BUILD ?= build

export PATH := $(abspath $(VENV))/bin:$(PATH)
export PYTHONPATH := $(CURDIR)
export TFOPS_BUILD_DIR := $(BUILD)
# Otherwise the first of the tests' processes would take all of a GPU's memory.
test test-%: export TF_FORCE_GPU_ALLOW_GROWTH := true

PYTEST := python -m pytest --numprocesses auto --maxprocesses 4 --dist worksteal

CC_FILES := $(shell find cc tests -name '*.cc' -o -name '*.h' -o -name '*.cu' -o -name '*.cuh')
CORE_TESTS := $(BUILD)/tests/cc/core_tests

.PHONY: build demo test test-cuda test-pretrained test-oldest-keras test-install test-releases \
  test-bazel test-enable test-scale test-exports bench bench-kernels lint format clean

build: $(BUILD)/build.ninja
	ninja -C $(BUILD)

demo: $(BUILD)/build.ninja
	ninja -C $(BUILD) tfops
	python examples/train_digits.py

test: build
	@if [ -x $(CORE_TESTS) ]; then $(CORE_TESTS) --gtest_brief=1; \
	else echo "Skipping the core's C++ tests: GoogleTest is not installed (Debian: libgtest-dev)."; fi
	$(PYTEST)

# The slower checks of the GPU code. They need nvcc, but no GPU.
test-cuda: build
	ninja -C $(BUILD) tfops_emulated tfops_emulated_ops planted_faults
	python -m pytest tests/cuda/planted_faults.py tests/cuda/rehearsals.py
	python -m gpucheck.resources

# The example that downloads a network, and checks it against PyTorch.
test-pretrained: build
	python -m pip install --quiet -r examples/requirements.txt
	python examples/port_resnet18.py

# Runs each exported format in its own runtime. `make test` skips those that are not installed.
test-exports: build
	python -m pip install --quiet --no-deps -r tests/requirements-export.txt
	python -m pytest tests/models/test_export_formats.py tests/enable/test_exports.py

# The switch with oneDNN on and off, whichever this CPU defaults to, and on Keras 2 and KerasHub.
ONEDNN ?= 0 1
OTHER_KERAS := $(abspath $(BUILD))/other-keras
test-enable: build
	rm -rf $(OTHER_KERAS)
	python -m pip install --quiet --no-deps --target $(OTHER_KERAS) -r tests/enable/requirements.txt \
	  "tf_keras~=$$(cut -d. -f1,2 tfops/_lib/tensorflow_version.txt).0"
	for onednn in $(ONEDNN); do TF_ENABLE_ONEDNN_OPTS=$$onednn PYTHONPATH=$(OTHER_KERAS):$(CURDIR) \
	  python -m pytest tests/enable -k 'not CommandTest and not ExportsTest' || exit; done

# That Keras goes in a folder of its own, ahead of the venv's.
OLDEST_KERAS := $(abspath $(BUILD))/oldest-keras
test-oldest-keras: build
	rm -rf $(OLDEST_KERAS)
	python -m pip install --quiet --no-deps --target $(OLDEST_KERAS) "$$(python -m tools.oldest_keras)"
	PYTHONPATH=$(OLDEST_KERAS):$(CURDIR) python -m pytest tests/layers tests/models \
	  tests/enable/test_keras.py tests/enable/test_profile.py

# Builds a wheel from the sdist, beside a TensorFlow that it must leave alone, and uses it.
test-install: $(VENV)/.installed
	tools/check_install.sh wheel $(if $(filter x86_64,$(HOST)),tensorflow-cpu,tensorflow)

# Installs into an empty venv, on top of each supported TensorFlow, and on the oldest Python.
# The sources take turns; git's is the last commit.
test-releases: $(VENV)/.installed $(BUILD)/python3.10
	tools/check_install.sh folder
	tools/check_install.sh sdist 'tensorflow-cpu==2.20.*'
	tools/check_install.sh git 'tensorflow==2.21.*'
	tools/check_install.sh wheel 'tensorflow==2.20.*'
	tools/check_install.sh wheel 'tensorflow-cpu==2.21.*'
	tools/check_install.sh sdist 'tensorflow[and-cuda]==2.22.*'
	tools/check_install.sh folder 'tensorflow-cpu==2.22.*'
	VENV_PYTHON=$(abspath $(BUILD))/python3.10/bin/python tools/check_install.sh git tensorflow

$(BUILD)/python3.10:
	micromamba create -y -q -p $(abspath $@) -c conda-forge python=3.10

# Barely optimized, since what is in question is the build rules.
BAZEL_FLAGS ?= --compilation_mode=fastbuild --per_file_copt=_simd@-Og
test-bazel: $(VENV)/.installed
	bazel --batch build $(BAZEL_FLAGS) //:package
	cd bazel-bin/package && PYTHONPATH= python -m tfops check
	cd bazel-bin/package && PYTHONPATH= python -c \
	  'import tensorflow as tf, tfops; assert tf.function(tfops.gather, jit_compile=True)([2.0, 3.0], 1) == 3'

# Huge tensors, many callers and a long run. It needs 14 GB of memory.
test-scale: build
	python -m pytest tests/scale.py

bench: build
	python -m tfops bench

bench-kernels: $(BUILD)/build.ninja
	ninja -C $(BUILD) kernel_bench
	$(BUILD)/tests/cc/kernel_bench

# clang-tidy reads what the compiler does: some folders whole, as cc/tensorflow/CMakeLists.txt says.
WHOLE := $(filter-out %/gpu_kernels.cc,$(wildcard $(patsubst %,cc/tensorflow/%/*.cc,graph ops swapped)))
TIDY_UNITS := $(BUILD)/cc/tensorflow/CMakeFiles/tfops.dir/Unity/*.cxx \
  $(filter-out $(WHOLE),$(filter %.cc %.cu,$(CC_FILES)))
lint: $(BUILD)/build.ninja
	ruff check
	ruff format --check
	mypy
	clang-format --dry-run --Werror $(CC_FILES)
	printf '%s\n' $(TIDY_UNITS) | xargs -n 1 -P $$(nproc) clang-tidy --quiet --config-file .clang-tidy -p $(BUILD)

format: $(VENV)/.installed
	ruff format
	ruff check --fix
	clang-format -i $(CC_FILES)

clean:
	rm -rf $(BUILD) tfops/_lib

$(VENV)/.installed: requirements-dev.txt
	$(PYTHON) -m venv $(VENV)
	$(VENV)/bin/python -m pip install --quiet -r $<
	touch $@

# The library lands in the source tree, so that `import tfops` works from the checkout.
$(BUILD)/build.ninja: $(VENV)/.installed
	cmake -S . -B $(BUILD) -G Ninja -DTFOPS_TESTS=ON -DTFOPS_LIBRARY_DIR=$(CURDIR)/tfops/_lib \
	  -DPython_EXECUTABLE=$(abspath $(VENV))/bin/python $(CMAKE_FLAGS)

include tools/hardening.mk
