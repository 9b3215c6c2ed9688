# `make` builds build/jitscope. `make help` lists the other targets.

BUILD ?= build
PREFIX ?= /usr/local
CLANG ?= clang
# Debian keeps bpftool in sbin. Ubuntu's is a wrapper that wants the running kernel's own package.
BPFTOOL ?= $(firstword $(wildcard /usr/lib/linux-tools/*/bpftool /usr/sbin/bpftool) bpftool)

PACKAGES := libbpf libelf libdw capstone libzstd zlib libprotobuf-c json-c glib-2.0 libnghttp2 ncursesw
# Debian and Ubuntu ship llhttp as source, in node-llhttp.
LLHTTP ?= /usr/share/llhttp
LLHTTP_INCLUDE ?= /usr/share/include/llhttp
CFLAGS ?= -O2 -g
WARNINGS := -Wall -Wextra -Wshadow -Wstrict-prototypes -Wmissing-prototypes -Wformat=2 -Wvla \
	-Wno-unused-parameter -Wno-missing-field-initializers -Werror
C_OPTIONS = -std=c17 -fsigned-char -D_GNU_SOURCE -I. -Iinclude -Iuser -isystem $(BUILD)/generated \
	-isystem $(LLHTTP_INCLUDE) \
	$(patsubst -I%,-isystem %,$(shell pkg-config --silence-errors --cflags-only-I $(PACKAGES)))
HARDENING ?= -fstack-protector-strong -U_FORTIFY_SOURCE -D_FORTIFY_SOURCE=2
LIBRARIES = $(shell pkg-config --libs $(PACKAGES)) -liberty -lm -pthread

# To cross-build, set CC, and point pkg-config at that machine's libraries.
MACHINE := $(firstword $(subst -, ,$(shell $(CC) -dumpmachine)))
BPF_ARCH_x86_64 := x86
BPF_ARCH_aarch64 := arm64
BPF_OPTIONS := -target bpf -mcpu=v3 -std=gnu17 -D__TARGET_ARCH_$(BPF_ARCH_$(MACHINE)) -D__$(MACHINE)__ \
	-Iinclude -Ibpf -Iuser -Ivmlinux -idirafter $(PKG_CONFIG_SYSROOT_DIR)/usr/include/$(MACHINE)-linux-gnu

HELPER := libjitscope-helper.so
BPF_SOURCES := $(wildcard bpf/*.bpf.c)
# The helper and its stub, which run inside jobs, and NVML's reader have rules of their own.
SOURCES := $(sort $(shell find user exporters -name '*.c' -not -path 'user/helper/*/*' -not -path 'user/nvml/*/*'))
HAS_HELPER := $(filter x86_64,$(MACHINE))
ifeq ($(HAS_HELPER),)
SOURCES := $(filter-out user/helper/%,$(SOURCES)) user/helper/connection.c user/helper/none/no_helper.c
endif
HELPER_SOURCES := $(wildcard user/helper/library/*.c)
PROTO_FILES := $(shell find user exporters -name '*.proto')
PROTOS := $(patsubst %.proto,$(BUILD)/generated/%.pb-c,$(notdir $(PROTO_FILES)))
vpath %.proto $(sort $(dir $(PROTO_FILES)))
GENERATED := $(BUILD)/generated/jitscope.skel.h $(BUILD)/generated/connectors.skel.h $(PROTOS:=.h)
OBJECTS := $(SOURCES:%.c=$(BUILD)/%.o) $(PROTOS:=.o) $(patsubst %,$(BUILD)/llhttp/%.o,api http llhttp)
LIBRARY_OBJECTS := $(filter-out $(BUILD)/user/cli/%,$(OBJECTS))

.DELETE_ON_ERROR:
.SECONDARY:
.PHONY: all static clean help check-tools

all: $(BUILD)/jitscope

$(BUILD)/jitscope: $(OBJECTS)
	@echo "link    $@"
	@$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $^ $(LIBRARIES)

static: $(BUILD)/static/jitscope

# The linker warns about GLib's ways to look up a user, which jitscope does not call.
$(BUILD)/static/jitscope: $(OBJECTS)
	@echo "link    $@"
	@mkdir -p $(@D)
	@$(CC) $(CFLAGS) $(LDFLAGS) -static -s -o $@ $^ $(shell pkg-config --static --libs $(PACKAGES)) -liberty -lm -pthread

$(BUILD)/%.o: %.c | $(GENERATED)
	@echo "cc      $<"
	@mkdir -p $(@D)
	@$(CC) $(C_OPTIONS) $(WARNINGS) $(HARDENING) $(CPPFLAGS) $(CFLAGS) -MD -MP -c -o $@ $<

# These two run inside jobs, so they take none of the program's own flags.
JOB_OPTIONS := -std=c17 -D_GNU_SOURCE -Iinclude $(WARNINGS) -fPIC -fvisibility=hidden -fcf-protection=none

$(BUILD)/$(HELPER): $(HELPER_SOURCES) $(wildcard user/helper/library/*.h include/*.h)
	@echo "link    $@"
	@mkdir -p $(@D)
	@$(CC) $(JOB_OPTIONS) -O2 -shared -s -Wl,-z,defs,-z,now,-z,nodelete -o $@ $(HELPER_SOURCES)

$(BUILD)/stub.bin: $(wildcard user/helper/stub/*) include/helper_protocol.h
	@echo "link    $@"
	@mkdir -p $(@D)
	@$(CC) $(JOB_OPTIONS) -Os -ffreestanding -fno-stack-protector -nostdlib -static -Wl,--build-id=none \
		-T user/helper/stub/stub.ld -o $(BUILD)/stub.elf $(filter %.S %.c,$^)
	@objcopy -O binary $(BUILD)/stub.elf $@

# It loads a library, so it is linked dynamically even for a static jitscope.
$(BUILD)/nvml-reader: $(wildcard user/nvml/program/*) include/nvml_protocol.h include/capture_format.h
	@echo "link    $@"
	@mkdir -p $(@D)
	@$(CC) -std=c17 -D_GNU_SOURCE -Iinclude $(WARNINGS) $(HARDENING) -O2 -s -o $@ $(filter %.c,$^) -ldl -pthread

$(BUILD)/user/nvml/reader.o: $(BUILD)/nvml-reader
$(BUILD)/user/nvml/reader.o: C_OPTIONS += -Wa,-I$(BUILD)
$(BUILD)/user/helper/embedded.o: $(BUILD)/$(HELPER) $(BUILD)/stub.bin
$(BUILD)/user/helper/embedded.o: C_OPTIONS += -Wa,-I$(BUILD)
$(patsubst %,$(BUILD)/exporters/%.o,page flamegraph html): $(wildcard exporters/pages/*)

$(BUILD)/llhttp/%.o: | check-tools
	@mkdir -p $(@D)
	@$(CC) -I$(LLHTTP_INCLUDE) $(HARDENING) $(CPPFLAGS) $(CFLAGS) -MD -MP -c -o $@ $(LLHTTP)/$*.c

$(BUILD)/generated/%.pb-c.o: $(BUILD)/generated/%.pb-c.c
	@$(CC) $(C_OPTIONS) $(CPPFLAGS) $(CFLAGS) -c -o $@ $<

$(BUILD)/generated/%.pb-c.c $(BUILD)/generated/%.pb-c.h: %.proto | check-tools
	@echo "proto   $<"
	@mkdir -p $(@D)
	@protoc-c --proto_path=$(<D) --c_out=$(@D) $<

$(BUILD)/bpf/%.bpf.o: bpf/%.bpf.c | check-tools
	@echo "bpf     $<"
	@mkdir -p $(@D)
	@$(CLANG) $(BPF_OPTIONS) -O2 -g -Wall -Werror -MMD -MP -c -o $@ $<

$(BUILD)/generated/connectors.skel.h: $(BUILD)/bpf/connectors.bpf.o
	@mkdir -p $(@D)
	@$(BPFTOOL) gen object $(BUILD)/bpf/connectors.o $^
	@$(BPFTOOL) gen skeleton $(BUILD)/bpf/connectors.o name connectors_bpf > $@

$(BUILD)/generated/jitscope.skel.h: $(filter-out %/connectors.bpf.o,$(BPF_SOURCES:%.c=$(BUILD)/%.o))
	@mkdir -p $(@D)
	@$(BPFTOOL) gen object $(BUILD)/bpf/jitscope.o $^
	@$(BPFTOOL) gen skeleton $(BUILD)/bpf/jitscope.o name jitscope_bpf > $@

check-tools:
	@for tool in pkg-config $(CLANG) $(BPFTOOL) protoc-c; do command -v $$tool > /dev/null || \
		{ echo "$$tool is missing: 'sudo scripts/setup build' installs what the build needs" >&2; exit 1; }; done
	@pkg-config --print-errors --exists $(PACKAGES) 'libbpf >= 1.1' && ls $(LLHTTP)/llhttp.c > /dev/null || \
		{ echo "a library is missing: 'sudo scripts/setup build' installs what the build needs" >&2; exit 1; }

clean:
	rm -rf $(BUILD)

help:
	@echo "make                     build $(BUILD)/jitscope"
	@echo "sudo make install        copy it to $(PREFIX)/bin"
	@echo "make deb                 write a Debian package into $(BUILD)"
	@echo "make wheel               write a wheel for pip into $(BUILD); sudo make wheels adds arm64's"
	@echo "make static              build $(BUILD)/static/jitscope, one file for any host"
	@echo "sudo make demo           set up, build, and profile an example job"
	@echo "sudo make test           set up, build, and run the quick tests"
	@echo "sudo make test-live      run every test on live jobs, on one jaxlib"
	@echo "sudo make renew-captures record again the stored captures that are missing or out of date"
	@echo "sudo make test-corpus    record programs on Flax, Equinox, Diffrax, NumPyro and Jupyter"
	@echo "sudo make test-versions  run the runtime tests on every supported jaxlib and Python"
	@echo "sudo make test-kernels   record on Debian's 6.1 and 6.12, x86-64 and arm64, under QEMU"
	@echo "sudo make test-gpu       check the static build against jax.profiler on a real GPU"
	@echo "sudo make standin-gpu    build $(BUILD)/standin-gpu, a Python whose JAX has a stand-in GPU"
	@echo "sudo make test-rig       run the GPU tests on that, with several versions of the plugin"
	@echo "sudo make test-plugins   check the probes against the CUDA plugins on PyPI"
	@echo "sudo make test-nccl      find each field that is read in the NCCL wheels on PyPI"
	@echo "sudo make test-manifests have a real kube-apiserver accept the Kubernetes manifests"
	@echo "sudo make test-install   follow the README, and install the package, in a fresh Debian"
	@echo "sudo make test-wheel     install the wheel, and from a git URL, in fresh Debian and Ubuntu"
	@echo "sudo make test-image     build the container image, and run it as the DaemonSet does"
	@echo "sudo make soak           attach to busy jobs again and again, and kill jitscope at random"
	@echo "sudo make fuzz           run each fuzz target for FUZZ_SECONDS"
	@echo "sudo make bench          measure slowdown beside other profilers, and jitscope's own cost"
	@echo "make lint-deep           the lint, with a longer search for faults"
	@echo "make lint, make format   check and fix the style, after 'sudo scripts/setup lint'"

include packaging/targets.mk tests/targets.mk
-include $(wildcard $(OBJECTS:.o=.d) $(BUILD)/bpf/*.d $(BUILD)/tests/*/*.d)
