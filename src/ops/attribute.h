// A node's attributes, as an operator's `configure` function reads them.
#ifndef LN_OPS_ATTRIBUTE_H
#define LN_OPS_ATTRIBUTE_H

#include "core/error.h"
#include "core/tensor.h"

// All that an operator knows of a subgraph.
typedef struct {
  size_t input_count, output_count;
  // For each output, its declared element type, or LN_UNDEFINED, and its declared shape with 0 for
  // what is unknown. A loop that never runs has nothing else to shape its empty results by.
  ln_type *output_types;
  ln_shape *output_shapes;
  bool first_input_is_list; // it is declared with rank 1, as some loops' counters are
  // Set by an operator that does without the outputs that nothing needs. The body's outputs are
  // then some for the operator alone, followed by one for each of the node's. The first of the
  // latter may be carried to inputs of the next pass.
  bool may_omit_outputs;
  size_t own_outputs, first_carried, carried_count;
} ln_body;

// ONNX's AttributeProto.AttributeType. Sparse tensors arrive as dense ones.
typedef enum {
  LN_ATTRIBUTE_FLOAT = 1,
  LN_ATTRIBUTE_INT,
  LN_ATTRIBUTE_STRING,
  LN_ATTRIBUTE_TENSOR,
  LN_ATTRIBUTE_GRAPH,
  LN_ATTRIBUTE_FLOATS,
  LN_ATTRIBUTE_INTS,
  LN_ATTRIBUTE_STRINGS,
  LN_ATTRIBUTE_OTHER, // only the embedder's operators get a value: tensors, or types as JSON
} ln_attribute_kind;

typedef struct ln_attribute {
  const char *name;
  ln_attribute_kind kind;
  ln_tensor *value; // float32, int64 or string: rank 0 for one value, rank 1 for a list
  ln_body *body;
} ln_attribute;

typedef struct {
  const ln_attribute *attributes;
  size_t attribute_count;
  size_t input_count, output_count;
  int opset, variant;
  ln_arena *arena; // lives as long as the model, as do the attributes
} ln_config;

// A fault in a node's attributes. The loader adds the node's name and operator.
#define ln_invalid(...) ln_fail(LN_INVALID_MODEL, __VA_ARGS__)

// An attribute of the wrong kind sets an error and reads as absent. The loader checks for that
// after `configure`, which so needs no check for each read.
bool ln_attr_has(const ln_config *config, const char *name);
// Fails if the attribute is absent.
bool ln_attr_require(const ln_config *config, const char *name);
int64_t ln_attr_int(const ln_config *config, const char *name, int64_t fallback);
float ln_attr_float(const ln_config *config, const char *name, float fallback);
const char *ln_attr_string(const ln_config *config, const char *name, const char *fallback);
// An int that must lie in [lowest, highest].
size_t ln_attr_size(const ln_config *config, const char *name, size_t fallback, size_t lowest,
                    size_t highest);
// The position of a string attribute among `choices`, which are apart by spaces; 0 if absent.
int ln_attr_choice(const ln_config *config, const char *name, const char *choices);
// An int that names an element type in `allowed`.
ln_type ln_attr_type(const ln_config *config, const char *name, ln_type fallback, ln_types allowed);

// NULL if absent.
ln_tensor *ln_attr_ints(const ln_config *config, const char *name);
ln_tensor *ln_attr_floats(const ln_config *config, const char *name);
ln_tensor *ln_attr_strings(const ln_config *config, const char *name);
ln_tensor *ln_attr_tensor(const ln_config *config, const char *name);
// Fails if absent.
ln_body *ln_attr_body(const ln_config *config, const char *name);

// The position of `word` among `words`, which are apart by spaces, or -1.
int ln_word_index(const char *words, const char *word);

#endif
