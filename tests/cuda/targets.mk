# The stand-ins for CUDA's libraries, and JAX's real plugin over them. tests/targets.mk includes this.

.PHONY: standin-gpu

NVIDIA = $(wildcard build/venv/lib/python3*/site-packages/nvidia)
CUDA_HEADERS_12 = $(foreach part,cuda_cupti cuda_runtime cuda_nvcc,-isystem $(NVIDIA)/$(part)/include)
CUDA_HEADERS_13 = -isystem $(NVIDIA)/cu13/include
STANDIN_OPTIONS = -D_GNU_SOURCE -Iinclude -Iuser $(CUDA_HEADERS_$*) -Wall -Wextra -Wno-unused-parameter \
	-Wno-missing-field-initializers -Werror -O1 -g -fPIC -fno-omit-frame-pointer -fcf-protection=none -shared
STANDIN_SOURCES := $(wildcard tests/cuda/*/*.c)
STANDINS := build/cuda12/done build/standin-gpu build/standin-torch build/standin-nvml.so

# A library's name, and its sources.
standin = $(CC) $(STANDIN_OPTIONS) -Wl,-soname,$1 -o $(@D)/$1 $(addprefix tests/cuda/,$2)
on_driver = $(standin) $(@D)/libcuda.so.1

build/cuda%/done: $(STANDIN_SOURCES) $(wildcard tests/cuda/*.[ch] tests/cuda/*/*.h) user/helper/library/cupti_abi.h
	@echo "cc      the stand-ins for CUDA $*"
	@mkdir -p $(@D)
	@$(CC) $(STANDIN_OPTIONS) -fsyntax-only tests/cuda/check_layouts.c
	@$(call standin,libcuda.so.1,driver/*.c)
	@$(call standin,libnvidia-ml.so.1,libraries/nvml.c)
	@$(call standin,libcudnn.so.9,libraries/cudnn.c)
	@$(call standin,libnvToolsExt.so.1,libraries/nvtx.c) -O0
	@$(call standin,libnvtx3interop.so.1,libraries/nvtx.c) -O0
	@$(call on_driver,libcupti.so.$*,cupti/*.c) -Wl,-Bsymbolic
	@$(call on_driver,libcudart.so.$*,libraries/cudart*.c)
	@$(call on_driver,libcublas.so.$*,libraries/cublas.c)
	@$(call on_driver,libcublasLt.so.$*,libraries/cublas.c)
	@$(call on_driver,libnccl.so.2,libraries/nccl.c libraries/nccl_refusals.c)
	@touch $@

build/standin-nvml.so: $(wildcard tests/cuda/libraries/nvml*.c) user/nvml/program/nvml_abi.h include/capture_format.h
	@echo "cc      $@"
	@$(CC) $(STANDIN_OPTIONS) $(CUDA_HEADERS_13) -o $@ $(filter %.c,$^)

build/standin-gpu: build/cuda13/done tests/cuda/make-rig
	@tests/cuda/make-rig $(VENV)/python $@

build/standin-torch: build/cuda13/done tests/cuda/make-torch-rig
	@tests/cuda/make-torch-rig build/torch $@

standin-gpu:
	$(call prepare,rig,build/standin-gpu)

tidy/tests/cuda/%: C_OPTIONS += $(CUDA_HEADERS_13)
