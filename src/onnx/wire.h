// A first pass over the protobuf wire format, as the file arrives.
//
// protobuf-c copies every bytes field, recurses without limit and multiplies counts unchecked. So
// this pass bounds depth and size, moves each weight to an allocation of its own, and leaves
// protobuf-c a small skeleton in which a tensor's raw_data is the 4-byte number of that weight.
#ifndef LN_ONNX_WIRE_H
#define LN_ONNX_WIRE_H

#include "core/tensor.h"
#include "onnx-ml.pb-c.h"

// In the file, and again once its functions are expanded.
enum { LN_MAX_NODES = 1000 * 1000 };

typedef struct ln_wire ln_wire;

ln_wire *ln_wire_new(bool keep_weights);
void ln_wire_free(ln_wire *wire);
bool ln_wire_keeps_weights(const ln_wire *wire);
bool ln_wire_read(ln_wire *wire, const uint8_t *bytes, size_t size);
// Ends the file and unpacks the skeleton. The result lives as long as `wire`.
const Onnx__ModelProto *ln_wire_finish(ln_wire *wire);

// Where the tensor's raw_data is kept: at first as a uint8 tensor, which the caller may replace.
ln_tensor **ln_wire_weight(const ln_wire *wire, const Onnx__TensorProto *tensor);

#endif
