# The engine as native programs under sanitizers, for tests/native and tests/fuzz; and clang-tidy.

.PHONY: native fuzzers tidy

# Emscripten's own clang may lack the sanitizers; the one that conda-forge installs with it has them.
NATIVE_CC = $(eval NATIVE_CC := $(shell bash -c \
  "source wasm/build/toolchain.sh && emscripten_prefix")/bin/clang)$(NATIVE_CC)
NATIVE_FLAGS := $(ENGINE_FLAGS) -Itests -O1 -gline-tables-only -fno-omit-frame-pointer
ENGINE := $(PORTABLE) $(KERNELS) $(THREADS) tests/native/host.c

ADDRESS := -fsanitize=address,undefined,float-cast-overflow -fno-sanitize-recover=all
ADDRESS_OBJECTS := $(call objects,native/address,$(ENGINE))
THREAD_OBJECTS := $(call objects,native/thread,$(ENGINE))

# The fuzzers' coverage counters cost little, so every program shares these objects.
build/native/address/%.o: NATIVE_FLAGS += $(ADDRESS) -DARENA_CHUNK_SIZE=0
build/native/address/src/%.o: NATIVE_FLAGS += -fsanitize=fuzzer-no-link
build/native/address/src/kernels/%.o: NATIVE_FLAGS += -fno-sanitize-coverage=trace-cmp
build/native/thread/%.o: NATIVE_FLAGS += -fsanitize=thread -DLN_THREADS
build/native/thread/src/%.o build/native/thread/$(GENERATED)/%.o: \
  NATIVE_FLAGS += $(if $(filter src/kernels/%,$<),,-fsanitize-coverage=trace-pc)
build/native/%/src/core/memory.o: NATIVE_FLAGS += -Dmalloc=host_malloc
# protobuf-c copies no bytes from a null pointer, calls initialisers through a common type and shifts
# into the sign bit, all of which clang compiles as meant.
build/native/address/$(GENERATED)/%.o: NATIVE_FLAGS += -w -fno-sanitize=nonnull-attribute,function,shift-base
build/native/thread/$(GENERATED)/%.o: NATIVE_FLAGS += -w

define compile_natively
build/native/$(1)/%.o: %.c wasm/build/native.mk | $(PROTOBUF)
	mkdir -p $$(@D)
	$$(NATIVE_CC) $$(NATIVE_FLAGS) -Wno-pass-failed -c $$< -o $$@
endef
$(foreach folder,address thread,$(eval $(call compile_natively,$(folder))))

SERVE := tests/native/serve.c tests/native/wire.c

build/native/serve: $(ADDRESS_OBJECTS) $(call objects,native/address,$(SERVE))
build/native/operators: $(ADDRESS_OBJECTS) build/native/address/tests/native/operators.o
build/native/serve-threads: $(THREAD_OBJECTS) $(call objects,native/thread,$(SERVE))

SANITIZERS := $(ADDRESS)
build/native/serve-threads: SANITIZERS := -fsanitize=thread

PROGRAMS := $(addprefix build/native/,serve serve-threads operators)
native: $(PROGRAMS)

FUZZERS := build/native/fuzz-load build/native/fuzz-run
fuzzers: $(FUZZERS)

$(FUZZERS): SANITIZERS += -fsanitize=fuzzer
$(FUZZERS): build/native/fuzz-%: build/native/address/tests/fuzz/%.o $(ADDRESS_OBJECTS) \
  $(call objects,native/address,tests/native/wire.c tests/fuzz/tree.c tests/fuzz/mutate.c)

$(PROGRAMS) $(FUZZERS):
	$(NATIVE_CC) $(SANITIZERS) -fuse-ld=lld $^ -lm -o $@

# ---- clang-tidy, which tests/lint.sh puts on PATH

TIDY_SOURCES := $(filter-out $(PROTOBUF),$(ENGINE)) $(wildcard tests/native/*.c tests/fuzz/*.c)
tidy: $(TIDY_SOURCES:%=build/tidy/%.ok)

# The object stands for the headers that the source includes.
build/tidy/%.c.ok: build/native/address/%.o .clang-tidy
	clang-tidy --quiet $*.c -- $(filter-out -MMD -MP,$(ENGINE_FLAGS)) -Itests -DLN_THREADS \
	  -resource-dir=$$($(NATIVE_CC) -print-resource-dir) -fno-caret-diagnostics
	mkdir -p $(@D)
	touch $@
