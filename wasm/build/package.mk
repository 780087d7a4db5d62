# The JavaScript of the package: one file for each entry, and the type declarations. Also the
# sources that `linnet tailor` builds from.

.PHONY: javascript

TYPESCRIPT := $(shell find wasm/api wasm/cli -name '*.ts')
INSTALLED := node_modules/.package-lock.json

package: javascript dist/sources.tar.gz
javascript: dist/index.js $(if $(QUICK),,dist/types/index.d.ts)

# Scripts are off, or the package's own `postprepare` would start this build again.
$(INSTALLED): package-lock.json
	npm ci --ignore-scripts --no-audit --no-fund --include=dev --global=false --dry-run=false >&2

# wasm/api/abi.ts is committed, so that editors can check types before a build. It is rewritten only
# if it has changed, so a stamp says when it was last compared.
ABI := build/abi-checked
$(ABI): wasm/binding/exports.c wasm/binding/write-abi.js $(shell find src -name '*.h')
	node wasm/binding/write-abi.js wasm/api/abi.ts -std=c11 -Isrc -msimd128
	touch $@

dist/index.js: $(ABI) $(TYPESCRIPT) $(shell find src -name '*.wgsl') wasm/build/bundle.js $(INSTALLED) $(LINK_MODE)
	node wasm/build/bundle.js $(if $(QUICK),--quick)

# The second copy is what TypeScript finds for require().
dist/types/index.d.ts: $(ABI) $(TYPESCRIPT) tsconfig.json $(INSTALLED)
	rm -rf $(@D)
	node_modules/.bin/tsc >&2
	cp wasm/api/stand-in/types/onnxruntime-*.d.ts $(@D)/stand-in
	cat wasm/api/stand-in/types/entry.d.ts >>$@
	cp -R $(@D) build/cjs-types && mv build/cjs-types $(@D)/cjs
	echo '{ "type": "commonjs" }' >$(@D)/cjs/package.json

build/tailor/choose.mjs: wasm/tailor/choose.ts $(ABI) $(TYPESCRIPT) $(INSTALLED)
	node_modules/.bin/esbuild $< --bundle --format=esm --platform=node '--external:*/gpu.js' \
	  '--external:*/image-decoder.js' --log-level=warning --outfile=$@

$(GENERATED)/protobuf-c/protobuf-c.h: $(PROTOBUF_C)/protobuf-c/protobuf-c.h
	mkdir -p $(@D)
	cp $< $@

dist/sources.tar.gz: build.sh $(addprefix wasm/build/,Makefile tailor.mk toolchain.sh) \
  $(shell find src wasm/binding wasm/tailor -name '*.[ch]' | sort) build/tailor/choose.mjs \
  $(PROTOBUF) $(CODEBOOKS) $(GENERATED)/protobuf-c/protobuf-c.h
	mkdir -p $(@D)
	tar czf $@ $^ $(GENERATED)/*.pb-c.h $(GENERATED)/protobuf-c.h
