# The engine as native programs under sanitizers, for tests/native and tests/fuzz; and clang-tidy.

.PHONY: native fuzzers tidy

# The folder in build/. Name another one to build with another NATIVE_CC.
NATIVE := native

# Emscripten's own clang may lack the sanitizers; the one that conda-forge installs with it has them.
NATIVE_CC = $(eval NATIVE_CC := $(shell bash -c \
  "source wasm/build/toolchain.sh && emscripten_prefix")/bin/clang)$(NATIVE_CC)
NATIVE_FLAGS := $(ENGINE_FLAGS) -Itests -O1 -gline-tables-only -fno-omit-frame-pointer
ENGINE := $(PORTABLE) $(KERNELS) $(THREADS) tests/native/host.c

ADDRESS := -fsanitize=address,undefined,float-cast-overflow -fno-sanitize-recover=all
ADDRESS_OBJECTS := $(call objects,$(NATIVE)/address,$(ENGINE))
THREAD_OBJECTS := $(call objects,$(NATIVE)/thread,$(ENGINE))

# The fuzzers' coverage counters cost little, so every program shares these objects.
build/$(NATIVE)/address/%.o: NATIVE_FLAGS += $(ADDRESS) -DARENA_CHUNK_SIZE=0
build/$(NATIVE)/address/src/%.o: NATIVE_FLAGS += -fsanitize=fuzzer-no-link \
  $(if $(filter src/onnx/%,$<),,-fno-sanitize-coverage=trace-cmp)
build/$(NATIVE)/thread/%.o: NATIVE_FLAGS += -fsanitize=thread -DLN_THREADS
build/$(NATIVE)/thread/src/%.o build/$(NATIVE)/thread/$(GENERATED)/%.o: \
  NATIVE_FLAGS += $(if $(filter $(KERNELS),$<),,-fsanitize-coverage=trace-pc)
build/$(NATIVE)/%/src/core/memory.o: NATIVE_FLAGS += -Dmalloc=host_malloc
# protobuf-c adds zero to a null pointer and copies no bytes from one, calls initialisers through a
# common type and shifts into the sign bit, all of which clang compiles as meant.
build/$(NATIVE)/address/$(GENERATED)/%.o: \
  NATIVE_FLAGS += -w -fno-sanitize=pointer-overflow,nonnull-attribute,function,shift-base
build/$(NATIVE)/thread/$(GENERATED)/%.o: NATIVE_FLAGS += -w

define compile_natively
build/$(NATIVE)/$(1)/%.o: %.c wasm/build/native.mk | $(PROTOBUF) $(CODEBOOKS)
	mkdir -p $$(@D)
	$$(NATIVE_CC) $$(NATIVE_FLAGS) -Wno-pass-failed -c $$< -o $$@
endef
$(foreach folder,address thread,$(eval $(call compile_natively,$(folder))))

SERVE := tests/native/serve.c tests/native/wire.c

build/$(NATIVE)/serve: $(ADDRESS_OBJECTS) $(call objects,$(NATIVE)/address,$(SERVE))
build/$(NATIVE)/operators: $(ADDRESS_OBJECTS) build/$(NATIVE)/address/tests/native/operators.o
build/$(NATIVE)/serve-threads: $(THREAD_OBJECTS) $(call objects,$(NATIVE)/thread,$(SERVE))

SANITIZERS := $(ADDRESS)
build/$(NATIVE)/serve-threads: SANITIZERS := -fsanitize=thread

PROGRAMS := $(addprefix build/$(NATIVE)/,serve serve-threads operators)
native: $(PROGRAMS)

FUZZERS := build/$(NATIVE)/fuzz-load build/$(NATIVE)/fuzz-run
fuzzers: $(FUZZERS)

$(FUZZERS): SANITIZERS += -fsanitize=fuzzer
$(FUZZERS): build/$(NATIVE)/fuzz-%: build/$(NATIVE)/address/tests/fuzz/%.o $(ADDRESS_OBJECTS) \
  $(call objects,$(NATIVE)/address,tests/native/wire.c tests/fuzz/tree.c tests/fuzz/mutate.c)

$(PROGRAMS) $(FUZZERS):
	$(NATIVE_CC) $(SANITIZERS) -fuse-ld=lld $^ -lm -o $@

# ---- clang-tidy, which tests/lint.sh puts on PATH

TIDY_SOURCES := $(filter-out $(PROTOBUF),$(ENGINE)) $(wildcard tests/native/*.c tests/fuzz/*.c)
tidy: $(TIDY_SOURCES:%=build/tidy/%.ok)

# The object stands for the headers that the source includes.
build/tidy/%.c.ok: build/$(NATIVE)/address/%.o .clang-tidy
	clang-tidy --quiet $*.c -- $(filter-out -MMD -MP,$(ENGINE_FLAGS)) -Itests -DLN_THREADS \
	  -resource-dir=$$($(NATIVE_CC) -print-resource-dir) -fno-caret-diagnostics
	mkdir -p $(@D)
	touch $@
