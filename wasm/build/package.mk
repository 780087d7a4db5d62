# The JavaScript of the package: one file for each entry, and the type declarations.

.PHONY: javascript

TYPESCRIPT := $(shell find wasm/api wasm/cli -name '*.ts')
INSTALLED := node_modules/.package-lock.json

package: javascript
javascript: dist/index.js $(if $(QUICK),,dist/types/index.d.ts)

# Scripts are off, or the package's own `prepare` would start this build again.
$(INSTALLED): package-lock.json
	npm ci --ignore-scripts --no-audit --no-fund --include=dev --global=false --dry-run=false >&2

dist/index.js: $(TYPESCRIPT) $(shell find src -name '*.wgsl') wasm/build/bundle.js $(INSTALLED) $(LINK_MODE)
	node wasm/build/bundle.js $(if $(QUICK),--quick)

# The second copy is what TypeScript finds for require().
dist/types/index.d.ts: $(TYPESCRIPT) tsconfig.json $(INSTALLED)
	rm -rf $(@D)
	node_modules/.bin/tsc >&2
	cp -R $(@D) build/cjs-types && mv build/cjs-types $(@D)/cjs
	echo '{ "type": "commonjs" }' >$(@D)/cjs/package.json
