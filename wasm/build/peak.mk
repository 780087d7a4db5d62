# The loops with which the benchmark measures the machine's peak.

build/peak-%.wasm: build/%/tests/bench/peak.o
	emcc -O1 --no-entry -sSTANDALONE_WASM $< -o $@

build/%/tests/bench/peak.o: WASM_FLAGS += -O3 -fno-unroll-loops
