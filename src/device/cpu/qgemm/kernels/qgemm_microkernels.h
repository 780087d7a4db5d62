// The 8-bit microkernels, and the packed form of B that they read.
#ifndef LN_CPU_QGEMM_KERNELS_QGEMM_MICROKERNELS_H
#define LN_CPU_QGEMM_KERNELS_QGEMM_MICROKERNELS_H

#include "device/cpu/qgemm/kernels/byte_dot.h"
#include "device/cpu/qgemm/kernels/qgemm.h"

enum { LN_QGEMM_PANEL = 8, LN_QGEMM_ROWS = 4, LN_QGEMM_GROUP_BYTES = 4 * LN_QGEMM_PANEL };

// B, less `centre`, is a panel for each 8 columns, and a panel is a group for each 4 rows. A group
// holds each column's four weights side by side; for LN_DOT_INT16 it is two groups, of the even
// rows and the odd.
//
// Under LN_DOT_SATURATING, two neighbouring weights of one sign may add up to at most 128, or 255
// times them could saturate. Trained weights rarely pass that. Those that do are cut down, and
// what was cut off goes into excess groups, which the kernel adds after the others.
typedef struct {
  int32_t kind;
  int32_t centre;
  uint32_t run_groups; // how many groups nearly always make a run; see qgemm_runs.c
  uint32_t unused;
} ln_qgemm_header;

typedef struct {
  int8_t weights[LN_QGEMM_GROUP_BYTES];
  uint32_t row; // of B
} ln_qgemm_excess;

// Where the parts of a packed B lie, in bytes from its header.
typedef struct {
  size_t depth;       // k, rounded up to whole groups
  size_t column_sums; // an int32 for each column
  size_t excess_ends; // a uint32 for each panel, after a zero
  size_t panels, excess, excess_capacity, size;
} ln_qgemm_layout;

ln_qgemm_layout ln_qgemm_layout_of(size_t k, size_t n);

typedef struct {
  uint8_t lanes[32]; // what the 16-bit sums start from
  uint32_t end;      // in bytes of the panel
} ln_qgemm_run_start;

// A panel has at most this many runs. The first is none: it holds what the 32-bit sums start from.
static inline size_t ln_qgemm_most_runs(size_t depth) { return depth / 4 + 1; }
void ln_qgemm_find_runs(ln_qgemm_run_start *runs, const int8_t *panel, size_t depth,
                        size_t longest);

// What completes the sums of one panel: each gains its term, and its shift times the sum of its
// row. A float is then scaled and biased, with a rounding after each.
typedef struct {
  u32x4 terms[2], shifts[2];
  f32x4 scales[2], biases[2];
} ln_qgemm_columns;

// Writes the results of `rows` rows of A with whole panels. A tile's rows of A are interleaved,
// each with the four bytes that multiply one group of B, and the last tile is filled with repeats
// of the last row.
typedef struct {
  ln_dot_kind kind;
  size_t rows, panels, depth;
  const uint8_t *a;
  size_t a_stride; // in bytes
  const int8_t *b;
  const uint32_t *excess_ends; // of the panel before the first, then of each
  const ln_qgemm_excess *excess;
  const uint32_t *row_sums;
  const ln_qgemm_columns *columns;
  bool to_float; // or else C holds the bits of int32
  float *c;
  size_t c_stride;
  const ln_qgemm_run_start *runs; // if set, the room for each panel in turn
} ln_qgemm_strip;

void ln_qgemm_tiles(const ln_qgemm_strip *strip);

#endif
