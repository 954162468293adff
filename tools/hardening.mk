# The core's tests under sanitizers and on emulated CPUs, and its build with the oldest compilers.
# docs/maintaining.md lists what each needs.
.PHONY: test-asan test-tsan test-aarch64 test-x86_64 test-compilers fuzz

# All but the tests that take minutes when slowed down so. CORE_FILTER='*' runs those too.
CORE_FILTER ?= -Conv.*Cases:Conv.ManyBlocks:Conv.EveryTileShape:Conv.RandomProblems:Conv.UnusualLayers
RUN_QUICK := tests/cc/core_tests --gtest_brief=1 --gtest_filter='$(CORE_FILTER)'
FUZZ_ROUNDS ?= 100
HOST := $(shell uname -m)

# Builds the tests in $(BUILD)/$(1), with the CMake options $(2).
define build_core_tests
cmake -S . -B $(BUILD)/$(1) -G Ninja --log-level=WARNING -Wno-deprecated \
  -DTFOPS_TESTS=ON -DTFOPS_TENSORFLOW=OFF -DTFOPS_CUDA=OFF $(2)
ninja -C $(BUILD)/$(1) core_tests
endef

# Instrumented and fully optimized, the kernels compile several times more slowly. ASan's
# checks compile faster as calls than inline.
sanitized = -DCMAKE_BUILD_TYPE=None -DTFOPS_SIMD_OPTIMIZATION=-Og \
  -DCMAKE_CXX_FLAGS='-Og -g1 -fsanitize=$(1) -fno-sanitize-recover=all'
ASAN := address,undefined --param=asan-instrumentation-with-call-threshold=0

cross = -DCMAKE_SYSTEM_NAME=Linux -DCMAKE_SYSTEM_PROCESSOR=$(1) -DCMAKE_EXE_LINKER_FLAGS=-static \
  -DCMAKE_C_COMPILER=$(1)-linux-gnu-gcc -DCMAKE_CXX_COMPILER=$(1)-linux-gnu-g++

# Where the tests for an architecture are built: the host's are those of `make build`.
build_for = $(if $(filter $(HOST),$(1)),$(BUILD),$(BUILD)/$(1))

.PHONY: core-asan core-aarch64 core-x86_64
core-asan: $(VENV)/.installed
	$(call build_core_tests,asan,$(call sanitized,$(ASAN)))

core-$(HOST): $(BUILD)/build.ninja
	ninja -C $(BUILD) core_tests

$(filter-out core-$(HOST),core-aarch64 core-x86_64): core-%: $(VENV)/.installed
	$(call build_core_tests,$*,$(call cross,$*))

test-asan: core-asan
	$(BUILD)/asan/$(RUN_QUICK)

fuzz: core-asan
	$(BUILD)/asan/tests/cc/core_tests --gtest_brief=1 --gtest_filter='Fuzz.*' --gtest_shuffle \
	  --gtest_repeat=$(FUZZ_ROUNDS) --gtest_break_on_failure

test-tsan: $(VENV)/.installed
	$(call build_core_tests,tsan,$(call sanitized,thread))
	$(BUILD)/tsan/$(RUN_QUICK)

test-aarch64: core-aarch64
	qemu-aarch64 $(call build_for,aarch64)/$(RUN_QUICK)

# Haswell has AVX2 but not AVX-512, and Nehalem has neither.
test-x86_64: core-x86_64
	qemu-x86_64 -cpu Haswell,check=off $(call build_for,x86_64)/$(RUN_QUICK)
	qemu-x86_64 -cpu Nehalem $(call build_for,x86_64)/$(RUN_QUICK)

# Barely optimized and never run, since what is in question is whether they take the code.
define compile_core
cmake -S . -B $(BUILD)/$(1) -G Ninja --log-level=WARNING -DTFOPS_TENSORFLOW=OFF -DTFOPS_CUDA=OFF \
  -DCMAKE_CXX_COMPILER=$(2) -DCMAKE_BUILD_TYPE=None -DTFOPS_SIMD_OPTIMIZATION=-Og
ninja -C $(BUILD)/$(1) tfops_core
endef

GXX_10 := $(abspath $(BUILD))/conda-g++10

$(GXX_10):
	micromamba create -y -q -p $@ -c conda-forge gxx=10 sysroot_linux-$(HOST:x86_64=64)=2.28

test-compilers: $(VENV)/.installed $(GXX_10)
	$(call compile_core,gcc10,$(GXX_10)/bin/g++)
	$(call compile_core,clang14,clang++-14)
