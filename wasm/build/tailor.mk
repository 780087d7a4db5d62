# Binaries for certain models: `./build.sh --for MODEL...`, which `linnet tailor` runs. It makes
# `probe`, with which choose.mjs learns what the models use, and then `tailored`.

.PHONY: probe tailored

TAILOR := build/tailor
PASSES = $(shell sed -n 's/^bool \(ln_[a-z_0-9]*\)(ln_graph \*graph);.*/\1/p' src/passes/passes.h)

# ---- The probe

probe: $(TAILOR)/probe.wasm $(TAILOR)/choose.mjs
	echo $(PASSES) >$(TAILOR)/passes

WRAPPED = ln_op_find $(PASSES)
build/simd/wasm/tailor/probe.o: WASM_FLAGS += '-DWATCH_PASSES=$(foreach pass,$(PASSES),WATCH($(pass)))'

$(TAILOR)/probe.wasm: $(call objects,simd,$(SHARED) $(KERNELS) $(THREADS) wasm/tailor/probe.c)
	mkdir -p $(@D)
	emcc $(LINK_FLAGS) -O1 $(WRAPPED:%=-Wl,--wrap=%) $^ -o $@

# ---- The binaries

tailored: $(VARIANTS:%=build/for/linnet-%.wasm)
	wc -c $^ | sed '$$d'

# The tables of operators are compiled again with only the chosen rows, and the passes that changed
# nothing are replaced. without_gpu.c stands in for the GPU's code. The linker then drops whatever
# is out of reach, such as the jobs that no chosen operator describes.
TABLES := $(shell grep -rl --include='*.c' LN_FAMILY src)
UNCHANGED := $(filter-out $(TABLES) src/device/gpu/%,$(SHARED)) wasm/tailor/without_gpu.c
build/simd/wasm/tailor/without_gpu.o: WASM_FLAGS += -Wno-unused-parameter
$(eval $(call compile_into,tailor))
build/tailor/%.o: WASM_FLAGS += -w -I$(TAILOR) -include wasm/tailor/rows.h

build/for/linnet-simd.wasm build/for/linnet-simd-threads.wasm: $(call objects,simd,$(KERNELS))
build/for/linnet-relaxed.wasm build/for/linnet-relaxed-threads.wasm: \
  $(call objects,relaxed,$(KERNELS))

# Emscripten's smaller allocator saves 2 KB, which counts in a binary of this size.
build/for/%.wasm: LINK_FLAGS += -sMALLOC=emmalloc
build/for/%.wasm: $(call objects,simd,$(UNCHANGED)) \
  $(call objects,tailor,$(TABLES) $(TAILOR)/idle.c) $(LINK_MODE)
	mkdir -p $(@D)
	emcc $(LINK_FLAGS) $$(cat $(TAILOR)/idle.flags) $(filter %.o,$^) -o $@
