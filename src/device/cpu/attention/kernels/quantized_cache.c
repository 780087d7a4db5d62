// Quantises and dequantises a KV cache, one head at a time. Scaling is one elementwise stage, and
// the conversion is a separate pass.
#include "device/cpu/attention/kernels/quantized_cache.h"

#include <assert.h>

#include "core/threads.h"
#include "device/cpu/elementwise/kernels/quantize.h"
#include "device/cpu/elementwise/kernels/stages.h"
#include "device/cpu/move/kernels/convert.h"
#include "device/cpu/vector/simd.h"

enum { NIBBLE_ZERO = 8, NIBBLE_MASK = 15 };

static const ln_quantization whole_bytes = {
    .scale = 1, .zero_point = 0, .low = INT8_MIN, .high = INT8_MAX};

// `head` counts through the batch.
static void scale_head(const ln_kv_quantize *work, ln_stage_kind kind, size_t head,
                       float *numbers) {
  const float *scales = work->scales + (work->by_channel ? head % work->heads * work->size : 0);
  ln_stages_apply(
      (ln_stages){&(ln_stage){.kind = kind, .operand = {.data = scales, .step = work->by_channel}},
                  1},
      &(ln_tile){
          .data = numbers, .row_stride = work->size, .rows = work->length, .columns = work->size});
}

void ln_kv_quantize_rows(const ln_kv_quantize *work) {
  assert(work->scales && (work->type != LN_UINT8 || work->size % 2 == 0));
  size_t heads = work->batch * work->heads, count = heads * work->length * work->size;
  for (size_t head = 0; head < heads; head++) {
    scale_head(work, LN_STAGE_DIV, head, work->numbers + head * work->length * work->size);
  }
  if (work->type == LN_INT8) {
    ln_quantize(&whole_bytes, work->numbers, work->quantized, count);
  } else if (work->type == LN_UINT8) {
    for (size_t i = 0; i < count; i += 2) {
      uint8_t pair[2];
      ln_quantize(
          &(ln_quantization){.scale = 1, .zero_point = NIBBLE_ZERO, .low = 0, .high = NIBBLE_MASK},
          work->numbers + i, pair, 2);
      work->quantized[i / 2] = (uint8_t)(pair[0] | pair[1] << 4);
    }
  } else {
    ln_convert(work->quantized, work->type, work->numbers, LN_FLOAT32, count);
  }
}

LN_NOINLINE void ln_kv_dequantize_head(const ln_kv_quantize *work, size_t head,
                                       const uint8_t *quantized, float *numbers) {
  size_t count = work->length * work->size;
  if (work->type == LN_INT8) {
    ln_dequantize(&whole_bytes, quantized, numbers, count);
  } else if (work->type == LN_UINT8) {
    for (size_t i = 0; i < count / 2; i++) {
      numbers[2 * i] = (float)((quantized[i] & NIBBLE_MASK) - NIBBLE_ZERO);
      numbers[2 * i + 1] = (float)((quantized[i] >> 4) - NIBBLE_ZERO);
    }
  } else {
    ln_convert(numbers, LN_FLOAT32, quantized, work->type, count);
  }
  if (work->scales) scale_head(work, LN_STAGE_MUL, head, numbers);
}

static void dequantize_heads(const void *context, size_t begin, size_t end, void *scratch) {
  (void)scratch;
  const ln_kv_quantize *work = context;
  size_t count = work->length * work->size, bytes = count >> (work->type == LN_UINT8);
  for (size_t head = begin; head < end; head++) {
    ln_kv_dequantize_head(work, head, work->quantized + head * bytes, work->numbers + head * count);
  }
}

void ln_kv_dequantize_rows(const ln_kv_quantize *work) {
  ln_parallel(work->batch * work->heads, (uint64_t)work->length * work->size, dequantize_heads,
              work);
}
