// The queries and edits of a graph that the passes are written with. Every query accepts NULL and
// then matches nothing, so a pattern can be a chain of calls with one check at its end.
#ifndef LN_PASSES_REWRITE_H
#define LN_PASSES_REWRITE_H

#include "graph/model.h"

#define LN_ARITHMETIC (LN_ID(ADD) | LN_ID(SUB) | LN_ID(MUL) | LN_ID(DIV))

// Whether a node's operator is one of `ids`, or has one of `traits`. A node with a fused epilogue
// computes more than its operator, so it never matches.
bool ln_node_is(const ln_node *node, ln_op_ids ids);
bool ln_node_has(const ln_node *node, unsigned traits);
// Like ln_node_is, for Add and similar operators. It also requires that the node has its output and
// broadcasts by NumPy's rules, not by the `axis` attribute of the oldest opsets.
bool ln_node_is_binary(const ln_node *node, ln_op_ids ids);
// NULL for an input that is omitted.
ln_value *ln_input(const ln_node *node, size_t index);
// Of a node with two inputs, the one that is not `value`.
ln_value *ln_other_input(const ln_node *node, const ln_value *value);
// The tensor of a constant whose elements a pass may read, or else NULL. It is dense until weights
// are packed. An initializer that a feed may override does not count as a constant.
ln_tensor *ln_constant_of(const ln_value *value);
// Like ln_constant_of, but it also gives a constant that has streamed to the GPU. A pass may view,
// copy and convert such a tensor, but not read its elements. It is dense too, unless it is only
// ever the B input of matmuls.
ln_tensor *ln_weight_of(const ln_value *value);
// Whether the value is a float32 constant with one element, of any rank.
bool ln_scalar_of(const ln_value *value, float *number);

// The node that reads the value, if that is its only use and lies in the same graph. Being an
// output of a graph, being read by a subgraph and being a second input of one node each count as a
// use.
ln_node *ln_sole_reader(const ln_value *value);
// The node that makes the value, if it is one of `ids` and the value has a sole reader.
ln_node *ln_sole_producer(const ln_value *value, ln_op_ids ids);

// Whether each reader of a constant can afford its own copy: it is small, or they are few.
bool ln_may_copy(const ln_value *constant);

// Widens a half-precision constant to float32, or rounds a widened one back. The uses for which
// `is_wanted_by` is true share the converted copy, and the others keep the original.
bool ln_convert_half_constant(ln_value *constant, bool (*is_wanted_by)(const ln_use *use));

// Sets an attribute of ints, and configures the node again. Takes over the reference to `ints`,
// which may be NULL from a failed call.
bool ln_node_set_attribute(ln_node *node, const char *name, ln_tensor *ints);
bool ln_node_set_int(ln_node *node, const char *name, int64_t value);

// Inserts a node before `position`, with the same name and new outputs. Its params are zeroed: fill
// them in, or give it attributes and call ln_node_configure. `op` may be NULL, in a tailored binary
// that lacks the operator; the result is then NULL with no error set.
ln_node *ln_node_insert(ln_node *position, const ln_op *op, ln_value *const *inputs,
                        size_t input_count, size_t output_count);
// Removes a node whose outputs have no uses, and likewise the nodes that only it read.
void ln_node_prune(ln_node *node);

// Replaces `nodes` with one node of the LN_FUSED operator `name`, which takes over the outputs of
// the last of them. They must lie in one graph, in topological order, and no other node may read
// their intermediate results. Returns as ln_node_insert does.
//
// The replaced nodes are kept as a fallback subgraph, which runs if the fused operator declines the
// types or shapes that it meets. That reads the same `inputs`, so the operator must not pack them.
ln_node *ln_fuse(ln_node *const *nodes, size_t count, const char *name, ln_value *const *inputs,
                 size_t input_count);
// Like ln_fuse, but if `extra_output` is set, the fused node has one more output. That is for an
// intermediate result which is also an output of the graph, such as an attention map.
ln_node *ln_fuse_with_extra_output(ln_node *const *nodes, size_t count, const char *name,
                                   ln_value *const *inputs, size_t input_count,
                                   ln_use *extra_output);

#endif
