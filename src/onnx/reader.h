// What the steps from protobuf-c's messages to a graph share.
#ifndef LN_ONNX_READER_H
#define LN_ONNX_READER_H

#include "core/table.h"
#include "graph/model.h"
#include "onnx/wire.h"

enum {
  LN_MAX_NESTING = 64,        // of subgraphs and function calls together
  LN_MAX_EXPANSION = 1 << 28, // bytes of the functions' messages, counted once for each call
  LN_MAX_LIST = 256,          // attributes of a node or function, and imports: these are searched
};

// Stands for three strings or numbers in a table. Items whose keys collide are chained.
typedef struct {
  uint32_t hashes[3];
} ln_key;

// How much a graph or function amounts to, with its calls expanded.
typedef struct {
  size_t nodes, bytes;
} ln_extent;

typedef struct ln_function {
  const Onnx__FunctionProto *proto;
  ln_key key;
  struct ln_function *same_key;
  ln_extent extent; // 0 until surveyed
  bool is_open;     // being surveyed
} ln_function;

// How often an operator occurs, at one opset.
typedef struct ln_tally {
  const char *name, *domain;
  int64_t opset;
  size_t count;
  bool supported;
  const char *reason; // why one of its nodes is refused, though the operator is known
  ln_key key;
  struct ln_tally *same_key, *next;
} ln_tally;

typedef struct {
  ln_model *model;
  const Onnx__ModelProto *proto;
  ln_arena arena; // for what is needed only while reading
  ln_table functions, tally_names;
  ln_table references; // the streamed weights, by their place in a file
  ln_tally *tallies, **tallies_end;
  uint64_t weight_bytes;
  ln_vector locations; // of const char *: one for each external tensor
  size_t depth;
  ln_extent built;
  // While inspecting.
  size_t stand_ins;    // tensors so far that were not really read
  const char *refusal; // the first reason why loading would fail
} ln_reader;

static inline const char *ln_or_empty(const char *text) { return text ? text : ""; }

static inline bool ln_is_inspecting(const ln_reader *reader) {
  return !ln_wire_keeps_weights(reader->model->wire);
}

// ---- survey.c

// Indexes the functions, tallies operators and weights, and checks the limits.
bool ln_survey(ln_reader *reader);
// Fails, naming every operator that the survey found unsupported, if there is one.
bool ln_survey_check_support(const ln_reader *reader);
// The model's own function that a node calls, or NULL.
ln_function *ln_called_function(const ln_reader *reader, const Onnx__NodeProto *node);
// The embedder's operator for a node, or else the engine's, or NULL.
const ln_op *ln_operator_of(const ln_reader *reader, const Onnx__NodeProto *node, int64_t opset);
// Whether it is a Constant, which the loader treats as an initializer.
bool ln_is_constant_node(const ln_reader *reader, const Onnx__NodeProto *node);
// NULL for a node that the survey did not reach.
ln_tally *ln_tally_of(const ln_reader *reader, const Onnx__NodeProto *node, int64_t opset);
// The opset of a node's domain, in `function` if that is not NULL.
bool ln_node_opset(const ln_reader *reader, const Onnx__FunctionProto *function,
                   const Onnx__NodeProto *node, int64_t *opset);
// Adds to `total`, and fails if that is then over a limit.
bool ln_extent_add(ln_extent *total, ln_extent more);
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

// ---- rehearse.c

// Goes through the steps of loading without the weights, and notes what they refuse in the tallies
// and `refusal`. Fails only for lack of memory.
bool ln_rehearse(ln_reader *reader);
// Turns the pending error into such a note. `tally` may be NULL.
bool ln_note_refusal(ln_reader *reader, ln_tally *tally);

#endif
