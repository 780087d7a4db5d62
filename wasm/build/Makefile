# Run by build.sh, from the top of the checkout.

.PHONY: package binaries
.SECONDARY:
.DELETE_ON_ERROR:

VARIANTS := simd relaxed simd-threads relaxed-threads

package: binaries
binaries: $(VARIANTS:%=dist/linnet-%.wasm)

# generated.mk makes these.
GENERATED := build/generated
PROTOBUF := $(GENERATED)/onnx-ml.pb-c.c $(GENERATED)/protobuf-c.c
CODEBOOKS := $(GENERATED)/gguf_codebooks.h

# ---- Objects

# What lies in a folder named `kernels` is compiled for speed, and once for each kind of SIMD. All
# else is compiled for size, once.
KERNELS := $(wildcard src/device/cpu/*/kernels/*.c)
THREADS := src/core/threads.c
PORTABLE := $(filter-out $(KERNELS) $(THREADS),$(shell find src -name '*.c' | sort)) $(PROTOBUF)

# Fused multiply-adds are asked for by name, so that each build rounds the same way everywhere.
ENGINE_FLAGS := -std=c11 -Isrc -isystem $(GENERATED) -isystem $(PROTOBUF_C) -MMD -MP \
  -Wall -Wextra -Werror -Wshadow -Wvla -Wmissing-prototypes -Wno-missing-field-initializers \
  -ffp-contract=off -fno-math-errno -fno-strict-aliasing

# Only the kernels differ with relaxed SIMD, and only the thread pool with threads, so the four
# binaries share the other objects. A short memory.copy is slow in V8; see wasm/binding/runtime.c.
WASM_FLAGS := $(ENGINE_FLAGS) -DNDEBUG -msimd128 -mno-bulk-memory-opt -Oz
KERNEL_FLAGS := -O3 -fno-unroll-loops
$(KERNELS:%.c=build/simd/%.o) $(KERNELS:%.c=build/relaxed/%.o): WASM_FLAGS += $(KERNEL_FLAGS)
build/simd/src/core/%.o build/threads/src/core/%.o build/simd/src/graph/run.o \
  build/simd/src/ops/call.o build/simd/src/ops/invoke.o \
  build/simd/wasm/binding/runtime.o: WASM_FLAGS += -O2 -fno-unroll-loops -fno-vectorize
build/simd/$(GENERATED)/%.o: WASM_FLAGS += -w
build/relaxed/%.o: WASM_FLAGS += -mrelaxed-simd
build/threads/%.o: WASM_FLAGS += -DLN_THREADS -matomics

define compile_into
build/$(1)/%.o: %.c wasm/build/Makefile | $(PROTOBUF) $(CODEBOOKS)
	mkdir -p $$(@D)
	emcc $$(WASM_FLAGS) -c $$< -o $$@
endef
$(foreach folder,simd relaxed threads,$(eval $(call compile_into,$(folder))))

objects = $(patsubst %.c,build/$(1)/%.o,$(2))

# ---- Binaries

# Binaryen does not know LN_NOINLINE, and would inline every function that has one caller.
KEEP_HOT_LOOPS_APART := --one-caller-inline-max-function-size=40
# Runs of zeros compress better than the many segments that would leave them out.
KEEP_DATA_WHOLE := --skip-pass=memory-packing
# A second round finds what the first has opened up.
BINARYEN_FLAGS := -sBINARYEN_EXTRA_PASSES=$(KEEP_HOT_LOOPS_APART),$(KEEP_DATA_WHOLE),-Oz

# No JavaScript comes from Emscripten. The one-thread libc serves the threaded binaries too:
# workers call only its pure functions.
LINK_FLAGS := $(if $(QUICK),-O1 --profiling-funcs,-Oz) --no-entry -sSTANDALONE_WASM \
  -sIMPORTED_MEMORY -sALLOW_MEMORY_GROWTH -sINITIAL_MEMORY=1MB -sMAXIMUM_MEMORY=4GB \
  -sSTACK_SIZE=512KB -Wno-version-check -sERROR_ON_UNDEFINED_SYMBOLS=0 -sWARN_ON_UNDEFINED_SYMBOLS=0 \
  -Wl,--unresolved-symbols=report-all $(if $(QUICK),,$(BINARYEN_FLAGS))
%-threads.wasm: LINK_FLAGS += -Wl,--shared-memory,--no-check-features

dist/linnet-simd.wasm dist/linnet-simd-threads.wasm: $(call objects,simd,$(KERNELS))
dist/linnet-relaxed.wasm dist/linnet-relaxed-threads.wasm: $(call objects,relaxed,$(KERNELS))

# A variant's whole binary, and the one that tailor.mk makes.
both = dist/linnet-$(1).wasm build/for/linnet-$(1).wasm

$(call both,simd) $(call both,relaxed): $(call objects,simd,$(THREADS))
$(call both,simd-threads) $(call both,relaxed-threads): $(call objects,threads,$(THREADS))
SHARED := $(PORTABLE) $(wildcard wasm/binding/*.c)

# It says how the binaries were last linked, and changes only when they need linking again.
LINK_MODE := build/link-mode
$(shell mkdir -p build; echo 'quick=$(QUICK)' | cmp -s - $(LINK_MODE) || echo 'quick=$(QUICK)' >$(LINK_MODE))

dist/%.wasm: $(call objects,simd,$(SHARED)) $(LINK_MODE)
	mkdir -p $(@D)
	emcc $(LINK_FLAGS) $(filter %.o,$^) -o $@

-include $(shell find build -name '*.d' 2>/dev/null)
-include wasm/build/*.mk
