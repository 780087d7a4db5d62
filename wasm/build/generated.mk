# The sources that come from other packages.

# ---- protobuf-c's runtime, and its code for ONNX's messages

# CODE_SIZE leaves the names of messages and fields out.
$(GENERATED)/onnx-ml.pb-c.c: $(ONNX_PACKAGE)/onnx-ml.proto
	mkdir -p $(@D)
	sed 's/optimize_for = LITE_RUNTIME/optimize_for = CODE_SIZE/' $< >$(@D)/onnx-ml.proto
	PATH="$(PROTOC_BIN):$$PATH" protoc -I$(@D) --c_out=$(@D) onnx-ml.proto

$(GENERATED)/protobuf-c.c: $(PROTOBUF_C)/protobuf-c/protobuf-c.c
	mkdir -p $(@D)
	cp $< $(<D)/protobuf-c.h $(@D)

# ---- The codebooks of DequantizePacked, which ONNX's package holds

$(CODEBOOKS): wasm/build/codebooks.py $(ONNX_PACKAGE)/onnx-ml.proto
	mkdir -p $(@D)
	$(ONNX_PACKAGE)/../../../../bin/python -I -B $< >$@
