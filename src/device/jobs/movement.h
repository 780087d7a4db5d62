// The jobs that move elements and compute little or nothing: conversion, gather and scatter,
// one-hot encoding, padding and triangular masks.
#ifndef LN_JOBS_MOVEMENT_H
#define LN_JOBS_MOVEMENT_H

#include "device/jobs.h"

// ---- Conversion

typedef enum { LN_ROUND_UP, LN_ROUND_DOWN, LN_ROUND_NEAREST } ln_round_mode;

// All zeros gives ONNX's defaults.
typedef struct {
  bool overflow;            // saturate=0: what an 8-bit float cannot hold becomes infinity or NaN
  ln_round_mode round_mode; // for float8e8m0; every other float rounds to nearest, ties to even
} ln_convert_options;

// To another LN_CONVERTIBLE type, or from or to text. The input may be strided.
struct ln_convert_job {
  ln_tensor *input;
  ln_convert_options options;
  ln_arena *strings; // where new ones go
  ln_tensor *result; // not empty, and without gaps
};

// ---- Reading and writing at indices

// Turns an index in [-size, size) into one in [0, size).
bool ln_resolve_index(int64_t index, size_t size, size_t *resolved);
#define LN_BAD_INDEX "index %lld is out of range for a length of %zu"

// The same for one element of int32 or int64 indices on the host, without a call.
static inline __attribute__((always_inline)) bool ln_resolve_at(const ln_tensor *indices, size_t at,
                                                                size_t size, size_t *resolved) {
  int64_t index = indices->type == LN_INT64 ? ((const int64_t *)indices->data)[at]
                                            : ((const int32_t *)indices->data)[at];
  *resolved = (size_t)index;
  return (uint64_t)index < size || ln_resolve_index(index, size, resolved);
}

// What indices select of `data`, where `a` stands for the axes before `axis`.
typedef enum {
  LN_SELECT_ROWS,     // [a, i, b] is data[a, indices[i], b]
  LN_SELECT_ELEMENTS, // [a, i, b] is data[a, indices[a, i, b], b]
  LN_SELECT_SLICES,   // [a, i, b] is data[a, indices[a, i, 0], indices[a, i, 1], ..., b]
} ln_selection_kind;

// The shapes fit. The job checks the indices, which are dense.
typedef struct {
  ln_selection_kind kind;
  const ln_tensor *indices;
  size_t axis;
} ln_selection;

// How many of the data's axes are indexed.
static inline size_t ln_selection_depth(const ln_selection *selection) {
  const ln_shape *shape = &selection->indices->shape;
  return selection->kind == LN_SELECT_SLICES ? shape->dims[shape->rank - 1] : 1;
}

struct ln_gather_job {
  ln_selection selection;
  ln_tensor *data;   // may be strided
  ln_tensor *output; // dense
};

typedef enum {
  LN_SCATTER_REPLACE, // the last update of an element holds
  LN_SCATTER_ADD,
  LN_SCATTER_MULTIPLY,
  LN_SCATTER_MAXIMUM,
  LN_SCATTER_MINIMUM,
  LN_SCATTER_MEAN,
} ln_scatter_kind;

// Changes the selected elements or slices of `data`. Both tensors are dense, and hold no
// half-precision floats unless they are only replaced.
struct ln_scatter_job {
  ln_selection selection;
  ln_scatter_kind kind;
  ln_tensor *data;
  const ln_tensor *updates;
};

// Along `axis` of the dense output, the position that an index gives holds values[1], and all
// others values[0]. The indices are dense numbers of any type, and may be negative or out of range.
struct ln_one_hot_job {
  ln_tensor *indices, *values, *output;
  size_t axis;
};

// ---- Padding and cutting

typedef enum { LN_PAD_CONSTANT, LN_PAD_REFLECT, LN_PAD_EDGE, LN_PAD_WRAP } ln_pad_mode;

// Both may be strided. The output is not empty, and nor is the input unless the mode is constant.
struct ln_pad_job {
  ln_pad_mode mode;
  const ln_tensor *input;
  ln_tensor *output;
  const size_t *starts; // of the input within the output
  const void *value;    // one element, for the constant mode
};

// Zeroes what is left of a diagonal of each matrix, or else what is on and right of it. The
// diagonal is where column - row == `diagonal`.
struct ln_triangle_job {
  ln_tensor *input; // dense and not empty
  int64_t diagonal;
  bool keeps_right;
  ln_tensor *result; // dense; it may be the input
};

#endif
