# Binaries for certain models: `./build.sh --for MODEL...`, which `linnet tailor` runs. It makes
# `probe`, with which choose.mjs learns what the models use, and then `tailored`.

.PHONY: probe tailored

TAILOR := build/tailor
PASSES = $(shell sed -n 's/^bool \(ln_[a-z_0-9]*\)(ln_graph \*graph);.*/\1/p' src/passes/passes.h)

# ---- The probe

probe: $(TAILOR)/probe.wasm $(TAILOR)/choose.mjs
	echo $(PASSES) >$(TAILOR)/passes

WRAPPED = ln_op_find ln_optimize $(PASSES)
build/simd/wasm/tailor/probe.o: WASM_FLAGS += '-DWATCH_PASSES=$(foreach pass,$(PASSES),WATCH($(pass)))'

$(TAILOR)/probe.wasm: $(call objects,simd,$(SHARED) $(KERNELS) $(THREADS) wasm/tailor/probe.c)
	mkdir -p $(@D)
	emcc $(LINK_FLAGS) -O1 $(WRAPPED:%=-Wl,--wrap=%) $^ -o $@

# ---- The binaries

tailored: $(VARIANTS:%=build/for/linnet-%.wasm)
	wc -c $^ | sed '$$d'

# The tables of operators and kernels are compiled again with only the chosen rows, and the linker
# drops the code of the others.
CHOOSING := $(shell grep -rlE --include='*.c' 'LN_FAMILY|LN_[A-Z_]*LINKED' src)
TABLES := $(filter-out $(KERNELS),$(CHOOSING))
KERNEL_TABLES := $(filter $(KERNELS),$(CHOOSING))
$(foreach folder,tailor tailor-relaxed,$(eval $(call compile_into,$(folder))))
build/tailor/%.o build/tailor-relaxed/%.o: WASM_FLAGS += -w -I$(TAILOR) -include wasm/tailor/rows.h
build/tailor-relaxed/%.o: WASM_FLAGS += -mrelaxed-simd
$(foreach folder,tailor tailor-relaxed,$(call objects,$(folder),$(KERNEL_TABLES))): \
  WASM_FLAGS += $(KERNEL_FLAGS)

kernels = $(call objects,$(1),$(filter-out $(KERNEL_TABLES),$(KERNELS))) \
  $(call objects,$(2),$(KERNEL_TABLES))
build/for/linnet-simd.wasm build/for/linnet-simd-threads.wasm: $(call kernels,simd,tailor)
build/for/linnet-relaxed.wasm build/for/linnet-relaxed-threads.wasm: \
  $(call kernels,relaxed,tailor-relaxed)

# Emscripten's smaller allocator saves 2 KB, which counts in a binary of this size.
build/for/%.wasm: LINK_FLAGS += -sMALLOC=emmalloc
build/for/%.wasm: $(call objects,simd,$(filter-out $(TABLES),$(SHARED))) \
  $(call objects,tailor,$(TABLES) $(TAILOR)/idle.c) $(LINK_MODE)
	mkdir -p $(@D)
	emcc $(LINK_FLAGS) $$(cat $(TAILOR)/idle.flags) $(filter %.o,$^) -o $@
