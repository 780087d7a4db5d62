// Reading and editing a graph, for the passes. The readers accept NULL and then match nothing, so
// a pattern is a chain of calls with one check at its end.
#ifndef LN_PASSES_REWRITE_H
#define LN_PASSES_REWRITE_H

#include "graph/model.h"

#define LN_ARITHMETIC (LN_ID(ADD) | LN_ID(SUB) | LN_ID(MUL) | LN_ID(DIV))

// Whether a node's operator is one of `ids`, or has one of `traits`, with nothing fused on.
bool ln_node_is(const ln_node *node, ln_op_ids ids);
bool ln_node_has(const ln_node *node, unsigned traits);
// ln_node_is for Add and its like, if the node has its output and broadcasts by NumPy's rules.
bool ln_node_is_binary(const ln_node *node, ln_op_ids ids);
// NULL for an input that is omitted.
ln_value *ln_input(const ln_node *node, size_t index);
// Of a node with two inputs, the one that is not `value`.
ln_value *ln_other_input(const ln_node *node, const ln_value *value);
// The tensor of a constant whose elements a pass may read. It is dense until weights are packed. An
// initializer that a feed may override is no constant.
ln_tensor *ln_constant_of(const ln_value *value);
// The same, or one that lies on the GPU, which a pass may view, copy and convert but not read. That
// is strided only if matmuls alone read it, as their B.
ln_tensor *ln_weight_of(const ln_value *value);
// Whether the value is a float32 constant with one element, of any rank.
bool ln_scalar_of(const ln_value *value, float *number);

// The node that reads the value, if that is its only use and lies in the same graph. A graph's
// output, a capture and a second input of one node each count as a use.
ln_node *ln_sole_reader(const ln_value *value);
// The node that makes the value, if it is one of `ids` and the value has a sole reader.
ln_node *ln_sole_producer(const ln_value *value, ln_op_ids ids);

// Whether each reader of a constant can afford its own copy: it is small, or they are few.
bool ln_may_copy(const ln_value *constant);

// Widens a half-precision constant to float32, or rounds a widened one back, for some of its
// readers. They share the one copy.
bool ln_convert_half_constant(ln_value *constant, bool (*is_wanted_by)(const ln_use *use));

// Gives a node an attribute of ints, from a new reference or NULL, and makes its params anew.
bool ln_node_set_attribute(ln_node *node, const char *name, ln_tensor *ints);
bool ln_node_set_int(ln_node *node, const char *name, int64_t value);

// A new node before `position`, with its name and new outputs. Its params are zeroed: fill them
// in, or give it attributes and call ln_node_configure. `op` may be NULL, in a build for certain
// models that lacks it; the result is then NULL with no error set.
ln_node *ln_node_insert(ln_node *position, const ln_op *op, ln_value *const *inputs,
                        size_t input_count, size_t output_count);
// Removes a node whose outputs have no uses, and likewise the nodes that only it read.
void ln_node_prune(ln_node *node);

// Replaces `nodes` with one node of the LN_FUSED operator `name`, which takes over the outputs of
// the last of them. They lie in one graph, each listed after those that it reads, and nothing else
// reads the other outputs. They become the subgraph that runs if the operator declines, on the
// same `inputs`, so it must not pack those. Returns as ln_node_insert does.
ln_node *ln_fuse(ln_node *const *nodes, size_t count, const char *name, ln_value *const *inputs,
                 size_t input_count);
// The same, with one more output if `kept` is set: a graph's output that an earlier node makes.
ln_node *ln_fuse_keeping(ln_node *const *nodes, size_t count, const char *name,
                         ln_value *const *inputs, size_t input_count, ln_use *kept);

#endif
