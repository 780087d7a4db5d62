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

// The fields of TensorProto that hold plain bytes.
typedef enum { LN_FLOAT_DATA = 4, LN_RAW_DATA = 9, LN_DOUBLE_DATA = 10 } ln_data_field;

typedef struct {
  ln_tensor *tensor; // uint8 at first, and the reader may replace it; NULL if it was not kept
  uint64_t size;
  ln_data_field field;
  uint64_t deferred_at; // its offset in the file, if it was skipped to be streamed later; or else 0
} ln_weight;

// Without `keep_weights` it still keeps the tensors that operators read as attributes.
ln_wire *ln_wire_new(bool keep_weights);
void ln_wire_free(ln_wire *wire);
bool ln_wire_keeps_weights(const ln_wire *wire);
// Has it skip the raw_data of each constant of at least this size, and count those bytes.
void ln_wire_defer_weights(ln_wire *wire, size_t least_bytes);
size_t ln_wire_deferred_bytes(const ln_wire *wire);
bool ln_wire_read(ln_wire *wire, const uint8_t *bytes, size_t size);
// Ends the file and unpacks the skeleton. The result lives as long as `wire`.
const Onnx__ModelProto *ln_wire_finish(ln_wire *wire);

// NULL for a tensor that has none of those fields.
ln_weight *ln_wire_weight(const ln_wire *wire, const Onnx__TensorProto *tensor);

#endif
