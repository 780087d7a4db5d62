// The matmul jobs whose A is not quantised: by a plain or an 8-bit B, and by block-quantised
// weights of a few bits (nbits). Gathering from such weights is here too. For a plain matmul, see
// ln_matmul in ops/linear/plain_matmul.h.
#ifndef LN_JOBS_MATMUL_H
#define LN_JOBS_MATMUL_H

#include "device/jobs/stages.h"

// One operand of a matmul, as a batch of matrices. Strides count elements.
typedef struct {
  ln_tensor *tensor;
  const char *data; // NULL on the GPU
  ptrdiff_t batch_strides[LN_MAX_RANK], row_stride, column_stride;
} ln_factor;

// The sizes and strides of `batch_count` matmuls of [m, k] by [k, n].
typedef struct {
  size_t m, n, k, batch_count;
  ln_shape batch, result;
  ln_factor a, b;
  bool b_transposed;
} ln_matmul_plan;

// Works out A [..., m, k] times B [..., k, n] by NumPy's rules, where B's last two axes may be
// given swapped. If B is one matrix and the rows of all of A's are evenly spaced, they become one.
bool ln_matmul_describe(ln_matmul_plan *plan, ln_tensor *a, ln_tensor *b, bool b_transposed);
// Copies A unless its rows are contiguous, and are one matrix wherever B is.
bool ln_matmul_gather_rows(ln_call *call, ln_matmul_plan *plan);
// Both of those.
bool ln_matmul_prepare(ln_call *call, ln_matmul_plan *plan, ln_tensor *a, ln_tensor *b,
                       bool b_transposed);
// How many elements from the start of a factor its matrix for this part of the result lies.
ptrdiff_t ln_batch_offset(const ln_shape *batch, const ptrdiff_t *strides, size_t index);

// result = A * B, passed through the chain. A and B may be strided. With a float32 A, B is float32,
// what pack_matrix gave, or 8-bit.
struct ln_matmul_job {
  const ln_matmul_plan *plan;
  ln_tensor *result;     // dense, of A's type
  const ln_chain *chain; // for float32; it may be empty
  // An 8-bit B is a dense, transposed matrix that stands for (B - zeros) * scales. Those are
  // float32, one for each column or one for all.
  ln_tensor *scales, *zeros;
  // Float64 and integers have no chain. They give alpha * A * B + beta * addend, which may be NULL.
  float alpha, beta;
  ln_tensor *addend;
};

// Lays out a matrix of float32 or half-precision floats, which is not empty, to be the B of many
// matmuls.
struct ln_pack_matrix_job {
  ln_tensor *weight;
  bool transposed;
};

// A [m, k] times n columns of k weights of 2, 4 or 8 bits. All the tensors are dense, and the next
// three may be as pack_nbits gave them. A quantised value q stands for (q - zero point) * scale,
// with the scale and the zero point of its block.
struct ln_nbits_job {
  size_t k, n, bits;
  size_t block_size; // a power of two from 16 up
  ln_tensor *a;
  ln_tensor *weights; // packed in bytes from the lowest bits up; a column is whole blocks
  ln_tensor *scales;  // [n, blocks]
  // The zero points: floats like the scales, or packed like the weights with each column's starting
  // a byte, or NULL for the middle of the range.
  ln_tensor *zeros;
  ln_tensor *block_of; // if set, int32: the block whose scale and zero each of k rows takes
  // If set, q stands for codebook[q] * scale instead. The values then have 4 bits, the first in the
  // high half of its byte, and they and their blocks run on from column to column.
  ln_tensor *codebook;
  bool may_quantize; // whether A may be rounded to 8 bits
  // For the GPU only: the result has n / 2 columns, each the chain of an even column times the odd
  // one after it. The chain has no operands.
  bool is_gated;
  ln_tensor *result;
  const ln_chain *chain;
};

// Lays out the weights, scales or zeros of an nbits job without a codebook. They are not empty. The
// weights may take the scales in, so neither is packed without the other.
struct ln_pack_nbits_job {
  enum { LN_NBITS_WEIGHTS, LN_NBITS_SCALES, LN_NBITS_ZEROS } part;
  ln_tensor *tensor, *scales;
  size_t n, bits, blocks;
};

// Picks slices from a table of integers, as (element - zero) * scale. All the tensors are dense.
struct ln_gather_blocks_job {
  ln_tensor *table, *indices;
  ln_tensor *scales, *zeros; // one for each block; the zeros are held as the table is, or are NULL
  size_t bits;               // of an element in memory
  size_t default_zero;
  size_t length, inner, block_size; // to its blocks, the table is [any, length, inner]
  size_t rows, slice;               // and to the indices, [any, rows, slice]
  ln_tensor *result;                // [any, indices, slice], of the scales' type
};

#define LN_INDEX_OUT_OF_TABLE "index %lld is out of range for size %zu"

#endif
