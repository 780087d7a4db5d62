// Dot products and squared distances in float64, and the traversal of eight decision trees in
// lockstep.
#include "device/cpu/ml/kernels/predict.h"

#include "device/cpu/vector/simd.h"

typedef double f64x4 __attribute__((vector_size(32)));

void ln_compare_vectors(double *results, const double *x, const float *vectors, size_t count,
                        size_t length, bool distance) {
  for (size_t v = 0; v < count; v++, vectors += length) {
    f64x4 sums = {0};
    size_t i = 0;
    for (; i + 4 <= length; i += 4) {
      f64x4 a, b = __builtin_convertvector(f32x4_load(vectors + i), f64x4);
      memcpy(&a, x + i, sizeof a);
      if (distance) a = b = a - b;
      sums += a * b;
    }
    double sum = sums[0] + sums[1] + sums[2] + sums[3];
    LN_SCALAR for (; i < length; i++) {
      double a = x[i], b = vectors[i];
      if (distance) a = b = a - b;
      sum += a * b;
    }
    results[v] = sum;
  }
}

void ln_traverse_trees(const ln_tree_node *nodes[LN_TREE_LANES], const double *features) {
  for (uintptr_t moved = 1; moved;) {
    moved = 0;
    LN_EACH (lane, LN_TREE_LANES) {
      const ln_tree_node *node = nodes[lane];
      double value = features[node->feature];
      nodes[lane] = node->next[node->true_when >> LN_OUTCOME_BIT(value, node->threshold) & 1];
      moved |= (uintptr_t)nodes[lane] ^ (uintptr_t)node;
    }
  }
}
