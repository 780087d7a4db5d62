// The protobuf wire scan that wire.h describes. It is a state machine, since the file arrives in
// pieces that may end anywhere. Tags, varints and lengths are read byte by byte, and payloads are
// copied in bulk. A stack holds the messages that are open, and protobuf-c's descriptors say what
// each field is.
//
// Each field goes one of three ways: a tensor's bytes go to an allocation of their own, fields that
// the engine never reads are dropped, and the rest is copied to the skeleton.
#include "onnx/wire.h"

#include <string.h>

#include "core/error.h"

enum {
  MAX_DEPTH = 128,              // a subgraph takes three levels
  MAX_MESSAGES = 1 << 23,       // nodes, attributes, tensors and the like
  MAX_SKELETON = (1 << 29) - 1, // so that eight bytes for each of its bytes fit 32 bits
  MAX_MERGED = 1 << 30,         // bytes that protobuf-c may go over again to merge messages
  LENGTH_SIZE = 5,              // lengths are padded to this, and filled in when a message ends
};

enum { VARINT = 0, FIXED64 = 1, DELIMITED = 2, FIXED32 = 5 };

typedef struct {
  const ProtobufCMessageDescriptor *descriptor;
  uint64_t end;      // in the file
  size_t start;      // in the skeleton
  uint32_t seen;     // a bit for each non-repeated message field that has occurred
  size_t op_type;    // of a node: where that text lies in the skeleton, if it may be "Constant"
  ln_weight *weight; // of a tensor; no other weight is added while it is open
} message;

struct ln_wire {
  bool keep_weights;
  size_t least_deferred, deferred_bytes;
  uint64_t position;
  ln_vector skeleton, weights;
  Onnx__ModelProto *model;

  message open[MAX_DEPTH];
  size_t depth, message_count, node_count;
  uint64_t merged;

  // A field's tag and then its varint or length, which may straddle two pieces of the file.
  uint64_t tag, number;
  unsigned shift;

  // What is left of a field's payload, and where it goes: nowhere if NULL.
  uint64_t remaining;
  uint8_t *target;
  bool is_deferring;
};

static void *allocate(void *context, size_t size) {
  (void)context;
  return ln_alloc(size, 1);
}

static void deallocate(void *context, void *block) {
  (void)context;
  ln_free(block);
}

static ProtobufCAllocator allocator = {.alloc = allocate, .free = deallocate};

ln_wire *ln_wire_new(bool keep_weights) {
  ln_wire *wire = ln_alloc_zeroed(1, sizeof *wire);
  if (!wire) return NULL;
  wire->keep_weights = keep_weights;
  wire->least_deferred = SIZE_MAX;
  wire->open[0] = (message){.descriptor = &onnx__model_proto__descriptor, .end = UINT64_MAX};
  return wire;
}

void ln_wire_free(ln_wire *wire) {
  if (!wire) return;
  for (size_t i = 0; i < wire->weights.count; i++)
    ln_tensor_release(LN_ITEMS(&wire->weights, ln_weight)[i].tensor);
  protobuf_c_message_free_unpacked((ProtobufCMessage *)wire->model, &allocator);
  ln_vector_clear(&wire->weights);
  ln_vector_clear(&wire->skeleton);
  ln_free(wire);
}

bool ln_wire_keeps_weights(const ln_wire *wire) { return wire->keep_weights; }

void ln_wire_defer_weights(ln_wire *wire, size_t least_bytes) {
  wire->least_deferred = least_bytes;
}
size_t ln_wire_deferred_bytes(const ln_wire *wire) { return wire->deferred_bytes; }

static bool malformed(const ln_wire *wire, const char *fault) {
  return ln_fail(LN_INVALID_MODEL, "not a valid ONNX file: %s before byte %llu", fault,
                 (unsigned long long)wire->position);
}

static uint8_t *reserve(ln_wire *wire, uint64_t size) {
  if (size <= MAX_SKELETON - wire->skeleton.count)
    return ln_vector_extend(&wire->skeleton, (size_t)size, 1);
  ln_error_set(LN_LIMIT, "the model without its raw_data is over the limit of 512 MB");
  return NULL;
}

static void write_varint(uint8_t *bytes, uint64_t value, size_t size) {
  for (size_t i = 0; i < size; i++) bytes[i] = (uint8_t)(value >> (7 * i) | 0x80);
  bytes[size - 1] &= 0x7f;
}

static bool emit_varint(ln_wire *wire, uint64_t value) {
  size_t size = 1;
  for (uint64_t rest = value >> 7; rest; rest >>= 7) size++;
  uint8_t *bytes = reserve(wire, size);
  if (bytes) write_varint(bytes, value, size);
  return bytes;
}

static bool open_message(ln_wire *wire, const ProtobufCMessageDescriptor *descriptor,
                         uint64_t size) {
  if (wire->depth + 1 == MAX_DEPTH) {
    return ln_fail(LN_LIMIT, "the model's messages nest deeper than the limit of %d", MAX_DEPTH);
  }
  if (++wire->message_count > MAX_MESSAGES) {
    return ln_fail(LN_LIMIT, "the model has more messages than the limit of %d", MAX_MESSAGES);
  }
  if (descriptor == &onnx__node_proto__descriptor && ++wire->node_count > LN_MAX_NODES) {
    return ln_fail(LN_LIMIT, "the model has more nodes than the limit of %d", LN_MAX_NODES);
  }
  if (!emit_varint(wire, wire->tag) || !reserve(wire, LENGTH_SIZE)) return false;
  wire->open[++wire->depth] = (message){
      .descriptor = descriptor, .end = wire->position + size, .start = wire->skeleton.count};
  return true;
}

// Protobuf merges a repeat of a non-repeated message field into the earlier one. protobuf-c copies
// both to do so, which takes quadratic time for many repeats, so that work is bounded here.
static bool count_merge(ln_wire *wire, message *holder, unsigned id) {
  if (holder->seen >> id & 1) wire->merged += wire->skeleton.count - holder->start;
  holder->seen |= 1U << id;
  return wire->merged <= MAX_MERGED ||
         ln_fail(LN_LIMIT, "the model's messages come in more parts than the limit allows");
}

static bool resize_weight(ln_weight *weight, uint64_t capacity) {
  ln_tensor *moved = ln_tensor_new(LN_UINT8, LN_SHAPE((size_t)capacity));
  if (!moved) return false;
  if (weight->tensor) memcpy(moved->data, weight->tensor->data, (size_t)weight->size);
  ln_tensor_release(weight->tensor);
  weight->tensor = moved;
  return true;
}

static bool close_messages(ln_wire *wire) {
  for (; wire->open[wire->depth].end == wire->position; wire->depth--) {
    size_t start = wire->open[wire->depth].start;
    write_varint(LN_ITEMS(&wire->skeleton, uint8_t) + start - LENGTH_SIZE,
                 wire->skeleton.count - start, LENGTH_SIZE);
    ln_weight *weight = wire->open[wire->depth].weight;
    bool has_spare_room = weight && weight->tensor && weight->tensor->count > weight->size;
    if (has_spare_room && !resize_weight(weight, weight->size)) return false;
  }
  return true;
}

static const char constant[] = "Constant";

// Whether the open tensor is an initializer or the value of a Constant.
static bool is_in_constant(const ln_wire *wire) {
  for (const message *holder = &wire->open[wire->depth]; holder > wire->open; holder--) {
    if (holder->descriptor == &onnx__graph_proto__descriptor) return true;
    if (holder->descriptor != &onnx__node_proto__descriptor) continue;
    const char *op_type = LN_ITEMS(&wire->skeleton, char) + holder->op_type;
    return holder->op_type && !memcmp(op_type, constant, sizeof constant - 1);
  }
  return false;
}

static ln_weight *add_weight(ln_wire *wire, ln_data_field source) {
  uint32_t number = (uint32_t)wire->weights.count;
  uint8_t *field = reserve(wire, 2 + sizeof number);
  ln_weight *weight = field ? LN_PUSH(&wire->weights, ln_weight) : NULL;
  if (!weight) return NULL;
  field[0] = LN_RAW_DATA << 3 | DELIMITED;
  field[1] = sizeof number;
  memcpy(field + 2, &number, sizeof number);
  *weight = (ln_weight){.field = source};
  return weight;
}

// Whether to skip a weight now and stream it later. The parts of a sparse tensor are not skipped,
// as they are needed at once to build it.
static bool may_defer(const ln_wire *wire, ln_data_field source) {
  return source == LN_RAW_DATA && wire->remaining >= wire->least_deferred && is_in_constant(wire) &&
         wire->open[wire->depth - 1].descriptor != &onnx__sparse_tensor_proto__descriptor;
}

// Sends the payload of a tensor's data field to that weight's own allocation. float_data and
// double_data have the same bytes as raw_data, but may occur many times, and are then appended. The
// last raw_data overrides all else.
static bool divert_weight(ln_wire *wire, message *holder, ln_data_field source) {
  if (!wire->remaining) return true;
  if (!holder->weight) holder->weight = add_weight(wire, source);
  ln_weight *weight = holder->weight;
  if (!weight) return false;
  if (source == LN_RAW_DATA) {
    ln_tensor_release(weight->tensor);
    *weight = (ln_weight){.field = source};
  }
  if (weight->field != source) {
    return weight->field == LN_RAW_DATA || malformed(wire, "a tensor has floats and doubles");
  }
  uint64_t size = weight->size + wire->remaining; // under 2 GB, as its message is
  if (may_defer(wire, source)) {
    // The embedder holds these bytes, which count against the engine's limit all the same.
    if (!ln_memory_has_room(ln_size_add(wire->deferred_bytes, (size_t)size))) return false;
    weight->deferred_at = wire->position;
    wire->is_deferring = true;
  } else if (wire->keep_weights || !is_in_constant(wire)) {
    uint64_t grown = weight->size + weight->size / 2;
    bool fits = weight->tensor && size <= weight->tensor->count;
    if (!fits && !resize_weight(weight, size > grown ? size : grown)) return false;
    wire->target = (uint8_t *)weight->tensor->data + weight->size;
  }
  weight->size = size;
  return true;
}

// Declared types of intermediates are only hints, and training graphs are never run.
static bool is_ignored(const ProtobufCMessageDescriptor *descriptor,
                       const ProtobufCFieldDescriptor *field) {
  if (descriptor == &onnx__graph_proto__descriptor)
    return field->offset == offsetof(Onnx__GraphProto, value_info);
  if (descriptor == &onnx__node_proto__descriptor) {
    return field->offset == offsetof(Onnx__NodeProto, doc_string) ||
           field->offset == offsetof(Onnx__NodeProto, metadata_props);
  }
  return field->descriptor == &onnx__training_info_proto__descriptor;
}

// Acts on a field whose tag, and varint or length if it has one, have been read.
static bool begin_field(ln_wire *wire) {
  message *holder = &wire->open[wire->depth];
  unsigned id = (unsigned)(wire->tag >> 3), kind = wire->tag & 7;
  uint64_t size = kind == DELIMITED ? wire->number : kind == FIXED64 ? 8 : kind == FIXED32 ? 4 : 0;
  if (size > INT32_MAX || wire->position + size > holder->end) {
    return malformed(wire, "a field runs past the end of its message");
  }
  wire->remaining = size;
  wire->target = NULL;
  wire->is_deferring = false;
  const ProtobufCFieldDescriptor *field =
      protobuf_c_message_descriptor_get_field(holder->descriptor, id);
  if (!field || is_ignored(holder->descriptor, field)) return true;

  if (holder->descriptor == &onnx__tensor_proto__descriptor &&
      (id == LN_RAW_DATA || id == LN_FLOAT_DATA || id == LN_DOUBLE_DATA)) {
    bool is_number = id != LN_RAW_DATA && kind == (id == LN_FLOAT_DATA ? FIXED32 : FIXED64);
    return kind == DELIMITED || is_number ? divert_weight(wire, holder, (ln_data_field)id)
                                          : malformed(wire, "a field has the wrong type");
  }
  if (field->type == PROTOBUF_C_TYPE_MESSAGE) {
    if (kind != DELIMITED) return malformed(wire, "a field has the wrong type");
    if (field->label != PROTOBUF_C_LABEL_REPEATED && !count_merge(wire, holder, id)) return false;
    wire->remaining = 0;
    return open_message(wire, field->descriptor, size);
  }
  if (!emit_varint(wire, wire->tag)) return false;
  if ((kind == VARINT || kind == DELIMITED) && !emit_varint(wire, wire->number)) return false;
  if (holder->descriptor == &onnx__node_proto__descriptor &&
      field->offset == offsetof(Onnx__NodeProto, op_type)) {
    holder->op_type = size == sizeof constant - 1 ? wire->skeleton.count : 0;
  }
  wire->target = reserve(wire, size);
  return wire->target;
}

static bool read_header_byte(ln_wire *wire, uint8_t byte) {
  if (!wire->shift) wire->number = 0;
  wire->number |= (uint64_t)(byte & 0x7f) << wire->shift;
  wire->shift = byte & 0x80 ? wire->shift + 7 : 0;
  if (wire->shift) return wire->shift < 64 || malformed(wire, "a number is too long");
  if (!wire->tag) {
    wire->tag = wire->number;
    unsigned kind = wire->tag & 7;
    if (wire->tag < 8 || wire->tag > UINT32_MAX || (kind > DELIMITED && kind != FIXED32)) {
      return malformed(wire, "a field has no valid tag");
    }
    if (kind == VARINT || kind == DELIMITED) return true;
  }
  bool begun = begin_field(wire);
  wire->tag = 0;
  return begun;
}

static bool is_between_fields(const ln_wire *wire) {
  return !wire->remaining && !wire->tag && !wire->shift;
}

bool ln_wire_read(ln_wire *wire, const uint8_t *bytes, size_t size) {
  for (const uint8_t *end = bytes + size; bytes < end;) {
    if (wire->remaining) {
      size_t count = ln_min((size_t)wire->remaining, (size_t)(end - bytes));
      if (wire->target) wire->target = (uint8_t *)memcpy(wire->target, bytes, count) + count;
      if (wire->is_deferring) wire->deferred_bytes += count;
      bytes += count;
      wire->position += count;
      wire->remaining -= count;
    } else {
      wire->position++;
      if (!read_header_byte(wire, *bytes++)) return false;
    }
    if (is_between_fields(wire) && !close_messages(wire)) return false;
  }
  return true;
}

const Onnx__ModelProto *ln_wire_finish(ln_wire *wire) {
  if (wire->depth || !is_between_fields(wire)) {
    uint64_t needed =
        wire->depth ? wire->open[1].end : wire->position + wire->remaining + !wire->remaining;
    ln_error_set(LN_INVALID_MODEL,
                 "the file is cut off: it ends after %llu bytes, of at least %llu",
                 (unsigned long long)wire->position, (unsigned long long)needed);
    return NULL;
  }
  if (!reserve(wire, 0)) return NULL;
  wire->model = (Onnx__ModelProto *)protobuf_c_message_unpack(
      &onnx__model_proto__descriptor, &allocator, wire->skeleton.count, wire->skeleton.items);
  ln_vector_clear(&wire->skeleton);
  if (wire->model && wire->model->graph) return wire->model;
  ln_error_set(LN_INVALID_MODEL, "not a valid ONNX file: %s",
               wire->model ? "it has no graph" : "a field has the wrong type");
  return NULL;
}

ln_weight *ln_wire_weight(const ln_wire *wire, const Onnx__TensorProto *tensor) {
  if (!tensor->has_raw_data) return NULL;
  uint32_t number;
  memcpy(&number, tensor->raw_data.data, sizeof number);
  return &LN_ITEMS(&wire->weights, ln_weight)[number];
}
