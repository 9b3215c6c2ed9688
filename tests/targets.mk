# The targets that test, lint, demonstrate and measure. The top Makefile includes this.

.PHONY: test test-live renew-captures test-unit unit-binaries test-corpus test-versions test-gpu test-gpu-jax test-gpu-torch test-rig test-plugins test-nccl test-manifests test-install test-wheel test-image soak fuzz fuzzers demo bench lint lint-deep format

VENV := build/venv/bin
UNIT_TESTS := $(patsubst %.c,$(BUILD)/%,$(wildcard tests/unit/test_*.c))
TOOLS := $(patsubst %.c,$(BUILD)/%,$(wildcard tests/tools/*.c))
FUZZERS := $(patsubst %.c,$(BUILD)/%,$(wildcard tests/fuzz/fuzz_*.c))
CALLS := $(BUILD)/tests/e2e/jobs/calls
SANITIZERS := -fsanitize=address,undefined -fno-sanitize-recover=all
C_FILES = $(shell find bpf vmlinux include user exporters tests -name '*.[ch]' -o -name '*.cc')
TIDY_TARGETS := $(addprefix tidy/,$(SOURCES) $(BPF_SOURCES) $(wildcard user/helper/*/*.c user/nvml/*/*.c) $(wildcard tests/*/*.c tests/cuda/*/*.c))
IN_PARALLEL := --numprocesses auto --maxprocesses 4 --dist loadfile
export PYTHONDONTWRITEBYTECODE := 1

include tests/cuda/targets.mk tests/kernels/targets.mk

# Installs what a purpose needs and builds. The results go to the user who ran sudo, so that a plain
# `make` still works afterwards.
define prepare
	@scripts/setup $1
	@$(MAKE) --no-print-directory -j$$(nproc) $2
	@[ -z "$$SUDO_UID" ] || chown -hR "$$SUDO_UID:$$SUDO_GID" build
endef

define require_root
	@[ $$(id -u) = 0 ] || { echo "this loads BPF programs, which needs root: sudo make $@" >&2; exit 1; }
endef

demo:
	$(require_root)
	$(call prepare,demo,all)
	@scripts/demo

test:
	$(require_root)
	$(call prepare,test,all static $(STANDINS) $(CALLS) test-unit)
	@$(VENV)/pytest -m 'stored or not (alone or long)' $(IN_PARALLEL)
	@$(VENV)/pytest -m 'alone and not (stored or long or corpus or slow)'

test-live:
	$(require_root)
	$(call prepare,test,all static $(STANDINS) $(CALLS) test-unit)
	@$(VENV)/pytest --live -m 'not alone' $(IN_PARALLEL); status=$$?; \
		$(VENV)/pytest --live -m 'alone and not (corpus or slow)' && exit $$status

renew-captures:
	$(require_root)
	$(call prepare,test,all $(STANDINS))
	@scripts/renew-captures

test-corpus:
	$(require_root)
	$(call prepare,test,all)
	@$(VENV)/pytest tests/e2e/test_corpus.py

test-versions:
	$(require_root)
	$(call prepare,test,all $(TOOLS))
	@scripts/test-versions $(VERSIONS)

# This installs nothing, so that it runs on a GPU machine with no network.
PYTHON ?= python3
TORCH_PYTHON ?= $(PYTHON)
OUT ?= $(BUILD)/test-gpu
need_static = [ -x $(BUILD)/static/jitscope ] || $(MAKE) --no-print-directory static
test-gpu:
	@$(MAKE) --no-print-directory --keep-going -j1 test-gpu-jax test-gpu-torch

test-gpu-jax:
	@$(need_static)
	@$(PYTHON) tests/gpu/check_gpu.py $(BUILD)/static/jitscope $(OUT)

test-gpu-torch:
	@$(need_static)
	@$(TORCH_PYTHON) tests/gpu/check_torch.py $(BUILD)/static/jitscope $(OUT)

test-rig:
	$(require_root)
	$(call prepare,test,all static $(STANDINS))
	@scripts/test-rig $(VERSIONS)

test-plugins:
	$(require_root)
	$(call prepare,demo,all)
	@$(VENV)/python tests/gpu/check_plugins.py

test-nccl: $(BUILD)/tests/tools/nccl_fields
	@scripts/setup demo
	@$(VENV)/python tests/gpu/check_nccl.py

test-manifests:
	@scripts/test-manifests

test-install:
	$(require_root)
	@scripts/setup install
	@scripts/test-install

test-wheel:
	$(require_root)
	$(call prepare,install,wheel)
	@scripts/test-wheel

test-image:
	$(require_root)
	$(call prepare,install,all)
	@scripts/test-image

soak:
	$(require_root)
	$(call prepare,test,all $(CALLS))
	@$(VENV)/python tests/soak/attach.py
	@$(VENV)/python tests/soak/faults.py
	@$(VENV)/python tests/soak/helper.py
	@$(VENV)/pytest tests/e2e/test_loss.py

FUZZ_SECONDS ?= 60
fuzz:
	$(require_root)
	$(call prepare,fuzz,all $(TOOLS) $(STANDINS) $(CALLS))
	@$(MAKE) --no-print-directory -j$$(nproc) BUILD=build/fuzz CC=$(CLANG) HARDENING= \
		CFLAGS="-O1 -g $(SANITIZERS) -fsanitize=fuzzer-no-link" fuzzers
	@$(VENV)/python tests/fuzz/run.py $(FUZZ_SECONDS) $(FUZZ_TARGETS)

# Each writes its tables into docs/performance.md.
BENCHMARKS := slowdown parts growth arrays tensors commands footprint findings fleet imports
bench:
	$(require_root)
	$(call prepare,bench,all $(TOOLS) $(STANDINS) $(CALLS))
	@for name in $(BENCHMARKS); do BENCH_WRITES=1 $(VENV)/python tests/bench/$$name.py || exit; done
	@BENCH_WRITES=1 build/standin-gpu tests/bench/gpu_launch.py

fuzzers: $(FUZZERS)

$(BUILD)/tests/fuzz/fuzz_%: $(BUILD)/tests/fuzz/fuzz_%.o $(BUILD)/tests/fuzz/support.o $(LIBRARY_OBJECTS)
	@$(CC) $(CFLAGS) -fsanitize=fuzzer $(LDFLAGS) -o $@ $^ $(LIBRARIES)

$(CALLS): tests/e2e/jobs/calls.c
	@mkdir -p $(@D)
	@$(CC) $(WARNINGS) -O1 -fcf-protection=none -o $@ $<

$(BUILD)/tests/unit/test_%: $(BUILD)/tests/unit/test_%.o $(BUILD)/tests/unit/support.o $(LIBRARY_OBJECTS)
	@$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $^ $(WRAPPED:%=-Wl,--wrap=%) $(LIBRARIES) -lcmocka

$(patsubst %,$(BUILD)/tests/unit/test_%,account steps findings comparison step_meter): $(BUILD)/tests/unit/simulator.o
$(BUILD)/tests/unit/test_attribution: WRAPPED := op_names_find
$(BUILD)/tests/unit/test_profile_pieces: WRAPPED := device_feed_take
$(BUILD)/tests/unit/test_hostile_files: WRAPPED := cplus_demangle_v3_callback

$(BUILD)/tests/tools/%: $(BUILD)/tests/tools/%.o $(LIBRARY_OBJECTS)
	@$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $^ $(WRAPPED:%=-Wl,--wrap=%) $(LIBRARIES)

$(BUILD)/tests/tools/feed_resolver: $(OBJECTS)
$(BUILD)/tests/tools/feed_resolver: WRAPPED := resolver_event resolver_record
$(BUILD)/tests/tools/simulate_job: $(BUILD)/tests/unit/simulator.o $(BUILD)/tests/unit/support.o
$(BUILD)/tests/tools/simulate_job: LIBRARIES += -lcmocka

unit-binaries: $(UNIT_TESTS) $(TOOLS)
	@for test in $(UNIT_TESTS); do $$test > $$test.log 2>&1 || { cat $$test.log; exit 1; }; \
		echo "$$test: $$(tail -n 1 $$test.log)"; done

test-unit: unit-binaries
	@G_SLICE=always-malloc $(MAKE) --no-print-directory BUILD=$(BUILD)/sanitized HARDENING= \
		CFLAGS="-O1 -g $(SANITIZERS)" unit-binaries

# How far clang's analyzer follows the paths of one function. Its own default takes minutes more.
NODES := 25000
lint-deep: NODES := 225000
lint-deep: lint

lint: $(TIDY_TARGETS)
	scripts/check-layers
	@clang-format --dry-run -Werror $(C_FILES)
	$(VENV)/ruff check . scripts/check-layers
	$(VENV)/ruff format --check . scripts/check-layers
	$(VENV)/mypy examples packaging/wheel scripts/check-layers

tidy/bpf/%:
	@echo "tidy    bpf/$*"
	@clang-tidy --quiet --checks=-clang-analyzer-core.NullDereference bpf/$* -- $(BPF_OPTIONS) 2> /dev/null

tidy/%: | $(GENERATED)
	@echo "tidy    $*"
	@clang-tidy --quiet $* -- $(C_OPTIONS) -Xclang -analyzer-config -Xclang max-nodes=$(NODES) 2> /dev/null

format:
	@clang-format -i $(C_FILES)
	$(VENV)/ruff format . scripts/check-layers
