// The inner loops of linear models, support vector machines and tree ensembles.
#ifndef LN_KERNELS_PREDICT_H
#define LN_KERNELS_PREDICT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// For each of `count` vectors of `length`, its dot product with `x` or its squared distance from
// it.
void ln_compare_vectors(double *results, const double *x, const float *vectors, size_t count,
                        size_t length, bool distance);

// How a feature compares with a threshold. A set of these makes every kind of branch alike.
enum { LN_UNORDERED = 1, LN_BELOW = 2, LN_ABOVE = 4, LN_EQUAL = 8 };

// A leaf is a node whose branches both lead to itself.
typedef struct ln_tree_node {
  union {
    double threshold;
    struct {
      uint32_t first, count;
    } votes;
  };
  uint32_t feature, true_when;
  const struct ln_tree_node *next[2]; // false, true
} ln_tree_node;

enum { LN_TREE_LANES = 8 };

// Moves each of the nodes down to a leaf. They go in step and without branching on the data, so
// the processor overlaps their loads and mispredicts nothing.
void ln_descend_trees(const ln_tree_node *nodes[LN_TREE_LANES], const double *features);

#endif
