// The inner loops of linear models, support vector machines and tree ensembles.
#ifndef LN_CPU_ML_KERNELS_PREDICT_H
#define LN_CPU_ML_KERNELS_PREDICT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "device/cpu/elementwise/kernels/compare.h"

// The dot product with `x`, or the squared distance from it, of each of `count` vectors.
void ln_compare_vectors(double *results, const double *x, const float *vectors, size_t count,
                        size_t length, bool distance);

// A leaf is a node whose branches both lead to itself.
typedef struct ln_tree_node {
  union {
    double threshold;
    struct {
      uint32_t first, count;
    } votes;
  };
  uint32_t feature;
  uint32_t true_when;                 // outcomes of comparing the feature with the threshold
  const struct ln_tree_node *next[2]; // false, true
} ln_tree_node;

enum { LN_TREE_LANES = 8 };

// Moves each of the nodes down to a leaf. They go in step and without branching on the data, so
// the processor overlaps their loads and mispredicts nothing.
void ln_traverse_trees(const ln_tree_node *nodes[LN_TREE_LANES], const double *features);

#endif
