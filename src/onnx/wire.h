// A streaming scan of the protobuf wire format, which runs before the real parser, protobuf-c.
//
// protobuf-c needs the whole file in memory, copies every bytes field, recurses without limit and
// does not check counts for overflow. So the scan bounds depth and size, and moves each weight to
// an allocation of its own. It leaves protobuf-c a small "skeleton": the same model, in which each
// tensor's raw_data is just the 4-byte index of its weight.
#ifndef LN_ONNX_WIRE_H
#define LN_ONNX_WIRE_H

#include "core/tensor.h"
#include "onnx-ml.pb-c.h"

// The limit applies to the file, and again to the graph once its functions are inlined.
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
// Makes the scan skip the raw_data of each constant of at least this size, for the embedder to
// stream later. ln_wire_deferred_bytes counts the bytes that were skipped.
void ln_wire_defer_weights(ln_wire *wire, size_t least_bytes);
size_t ln_wire_deferred_bytes(const ln_wire *wire);
bool ln_wire_read(ln_wire *wire, const uint8_t *bytes, size_t size);
// Ends the file and unpacks the skeleton. The result lives as long as `wire`.
const Onnx__ModelProto *ln_wire_finish(ln_wire *wire);

// The bytes that were set aside for a tensor, or NULL if it has none of the ln_data_fields.
ln_weight *ln_wire_weight(const ln_wire *wire, const Onnx__TensorProto *tensor);

#endif
