// The ONNX reader turns a file into a graph, in these steps:
//
// - wire.c scans the protobuf wire format as the bytes arrive, and sets the weights aside.
//   protobuf-c then parses the small remainder into messages.
// - validate.c walks the messages, checks the limits and finds every unsupported operator.
// - build.c makes the graph, with tensors.c to read initializers and attributes.
// - describe.c writes what the API reports about the model.
//
// This header has the state that they share, which lasts only while the model is parsed.
#ifndef LN_ONNX_READER_H
#define LN_ONNX_READER_H

#include "core/table.h"
#include "graph/model.h"
#include "onnx/wire.h"

enum {
  LN_MAX_NESTING = 64,        // of subgraphs and function calls together
  LN_MAX_EXPANSION = 1 << 28, // bytes of the functions' messages, counted once for each call
  LN_MAX_LIST = 256,          // attributes of a node, and opset imports: searched linearly
};

// A hash table's key for a domain, a name and a version. Items whose keys collide are chained
// through `same_key`.
typedef struct {
  uint32_t hashes[3];
} ln_key;

// The size of a graph or a function once all its calls are inlined.
typedef struct {
  size_t nodes, bytes;
} ln_inlined_size;

typedef struct ln_function {
  const Onnx__FunctionProto *proto;
  ln_key key;
  struct ln_function *same_key;
  ln_inlined_size inlined_size; // 0 until the function is visited
  bool is_open;                 // being visited, so a call of it is a recursion
} ln_function;

// The uses of one operator at one opset: how many there are, and whether they can run.
typedef struct ln_op_usage {
  const char *name, *domain;
  int64_t opset;
  size_t count;
  bool supported;
  const char *reason; // why one of its nodes is refused, though the operator is known
  ln_key key;
  struct ln_op_usage *same_key, *next;
} ln_op_usage;

typedef struct {
  ln_model *model;
  const Onnx__ModelProto *proto;
  ln_arena arena; // for what is needed only while reading
  ln_table functions, usages_by_key;
  ln_table references; // the streamed weights, by their place in a file
  ln_op_usage *usages, **usages_end;
  uint64_t weight_bytes;
  ln_vector locations; // of const char *: one for each external tensor
  size_t depth;
  ln_inlined_size built;
  // While inspecting.
  size_t placeholders; // tensors so far whose elements were not read
  const char *refusal; // the first reason why loading would fail
} ln_reader;

static inline const char *ln_or_empty(const char *text) { return text ? text : ""; }

static inline bool ln_is_inspecting(const ln_reader *reader) {
  return !ln_wire_keeps_weights(reader->model->wire);
}

// ---- validate.c

// Indexes the model's functions, counts its operators and its weights' bytes, and checks the
// limits.
bool ln_validate(ln_reader *reader);
// Fails if ln_validate found unsupported operators, with a message that names them all.
bool ln_check_operators_supported(const ln_reader *reader);
// The model's own function that a node calls, or NULL.
ln_function *ln_called_function(const ln_reader *reader, const Onnx__NodeProto *node);
// The operator for a node: one that the embedder supplied, or else the engine's own, or NULL.
const ln_op *ln_operator_of(const ln_reader *reader, const Onnx__NodeProto *node, int64_t opset);
// Whether it is a Constant, which the loader treats as an initializer.
bool ln_is_constant_node(const ln_reader *reader, const Onnx__NodeProto *node);
// The record of a node's operator, or NULL if ln_validate did not reach the node.
ln_op_usage *ln_op_usage_of(const ln_reader *reader, const Onnx__NodeProto *node, int64_t opset);
// The opset of a node's domain, in `function` if that is not NULL.
bool ln_node_opset(const ln_reader *reader, const Onnx__FunctionProto *function,
                   const Onnx__NodeProto *node, int64_t *opset);
// Adds to `total`, and fails if that is then over a limit.
bool ln_inlined_size_add(ln_inlined_size *total, ln_inlined_size more);
// Counts one more level of nesting. The caller takes it off `depth` again.
bool ln_reader_descend(ln_reader *reader);

// ---- describe.c

bool ln_describe(const ln_reader *reader, ln_vector *json);
void ln_describe_type(ln_vector *json, const Onnx__TypeProto *type);
// Before IR version 4 every initializer had to be listed as an input, without being meant as one.
static inline bool ln_initializers_are_defaults(const Onnx__ModelProto *model) {
  return model->ir_version >= 4;
}

// ---- tensors.c; each gives a new reference

ln_tensor *ln_read_tensor(ln_reader *reader, const Onnx__TensorProto *proto);
ln_tensor *ln_read_sparse_tensor(ln_reader *reader, const Onnx__SparseTensorProto *proto);
// Of any kind but a graph. Sets `*value` to NULL for LN_ATTRIBUTE_OTHER.
bool ln_read_attribute(ln_reader *reader, const Onnx__AttributeProto *proto,
                       ln_attribute_kind *kind, ln_tensor **value);

// ---- rare_attributes.c

// A new reference to the value of an LN_ATTRIBUTE_OTHER that holds no graphs.
ln_tensor *ln_read_rare_attribute(ln_reader *reader, const Onnx__AttributeProto *proto);

// ---- build.c

bool ln_build(ln_reader *reader);

// ---- inspect.c

// Goes through the steps of loading without the weights. It notes why a load would fail, in the
// operators' records and in `refusal`, and itself fails only for lack of memory.
bool ln_inspect(ln_reader *reader);
// Clears the pending error, and keeps its message as such a note. `usage` may be NULL.
bool ln_note_refusal(ln_reader *reader, ln_op_usage *usage);

#endif
