// The 8-bit microkernels, and the packed form of B that they read.
#ifndef LN_KERNELS_QGEMM_TILE_H
#define LN_KERNELS_QGEMM_TILE_H

#include "kernels/qgemm.h"

enum { LN_QGEMM_PANEL = 8, LN_QGEMM_ROWS = 4, LN_QGEMM_GROUP_BYTES = 4 * LN_QGEMM_PANEL };

// Relaxed SIMD leaves open what its dot product does with a second operand above 127, and A is
// that operand. Each engine and CPU does one of three things, which a probe tells apart.
typedef enum {
  LN_DOT_WIDE,       // no relaxed dot product: A is widened to 16 bits
  LN_DOT_UNSIGNED,   // reads A as uint8 (x86-64 with AVX-VNNI)
  LN_DOT_SIGNED,     // reads A as int8 (ARM)
  LN_DOT_SATURATING, // reads A as uint8, but saturates each sum of two products to 16 bits
} ln_dot_kind;

ln_dot_kind ln_probe_dot(void);

// B, less `centre`, is a panel for each 8 columns, and a panel is a group for each 4 rows. A group
// holds each column's four weights side by side; for LN_DOT_WIDE it is two such groups of two.
//
// Under LN_DOT_SATURATING, two neighbouring weights of one sign may add up to at most 128, or 255
// times them could saturate. Trained weights rarely pass that. Those that do are cut down, and
// what was cut off goes into extra groups, the spills, which the kernel adds after the others.
typedef struct {
  int32_t kind;
  int32_t centre;
  uint32_t unused[2];
} ln_qgemm_header;

typedef struct {
  int8_t weights[LN_QGEMM_GROUP_BYTES];
  uint32_t offset; // into a row of A
} ln_qgemm_spill;

// Where the parts of a packed B lie, in bytes from its header.
typedef struct {
  size_t depth;       // k, rounded up to whole groups
  size_t column_sums; // an int32 for each column
  size_t spill_ends;  // a uint32 for each panel, after a zero
  size_t panels, spills, spill_capacity, size;
} ln_qgemm_layout;

ln_qgemm_layout ln_qgemm_layout_of(size_t k, size_t n);

// Writes the sums of `rows` rows of A, in the form that `kind` reads and `depth` elements long,
// with whole panels.
typedef struct {
  ln_dot_kind kind;
  size_t rows, panels, depth;
  const uint8_t *a;
  size_t a_stride; // in bytes
  const int8_t *b;
  const uint32_t *spill_ends; // of the panel before the first, then of each
  const ln_qgemm_spill *spills;
  int32_t *sums;
  size_t sums_stride;
} ln_qgemm_strip;

void ln_qgemm_tiles(const ln_qgemm_strip *strip);

#endif
