#include "device/cpu/attention/kernels/quantized_cache.h"

#include "core/threads.h"
#include "device/cpu/elementwise/kernels/quantize.h"
#include "device/cpu/elementwise/kernels/stages.h"
#include "device/cpu/move/kernels/convert.h"
#include "device/cpu/vector/simd.h"

enum { NIBBLE_ZERO = 8, NIBBLE_MASK = 15 };

static const ln_quantization whole_bytes = {
    .scale = 1, .zero_point = 0, .low = INT8_MIN, .high = INT8_MAX};

// `head` counts through the batch.
static void scale_head(const ln_kv_quantize *job, ln_stage_kind kind, size_t head, float *numbers) {
  const float *scales = job->scales + (job->by_channel ? head % job->heads * job->size : 0);
  ln_stages_apply(
      (ln_stages){&(ln_stage){.kind = kind, .operand = {.data = scales, .step = job->by_channel}},
                  1},
      &(ln_tile){
          .data = numbers, .row_stride = job->size, .rows = job->length, .columns = job->size});
}

void ln_kv_quantize_rows(const ln_kv_quantize *job) {
  size_t heads = job->batch * job->heads, count = heads * job->length * job->size;
  for (size_t head = 0; head < heads; head++) {
    scale_head(job, LN_STAGE_DIV, head, job->numbers + head * job->length * job->size);
  }
  if (job->type == LN_INT8) {
    ln_quantize(&whole_bytes, job->numbers, job->codes, count);
  } else if (job->type == LN_UINT8) {
    for (size_t i = 0; i < count; i += 2) {
      uint8_t pair[2];
      ln_quantize(
          &(ln_quantization){.scale = 1, .zero_point = NIBBLE_ZERO, .low = 0, .high = NIBBLE_MASK},
          job->numbers + i, pair, 2);
      job->codes[i / 2] = (uint8_t)(pair[0] | pair[1] << 4);
    }
  } else {
    ln_convert(job->codes, job->type, job->numbers, LN_FLOAT32, count);
  }
}

LN_NOINLINE void ln_kv_dequantize_head(const ln_kv_quantize *job, size_t head, const uint8_t *codes,
                                       float *numbers) {
  size_t count = job->length * job->size;
  if (job->type == LN_INT8) {
    ln_dequantize(&whole_bytes, codes, numbers, count);
  } else if (job->type == LN_UINT8) {
    for (size_t i = 0; i < count / 2; i++) {
      numbers[2 * i] = (float)((codes[i] & NIBBLE_MASK) - NIBBLE_ZERO);
      numbers[2 * i + 1] = (float)((codes[i] >> 4) - NIBBLE_ZERO);
    }
  } else {
    ln_convert(numbers, LN_FLOAT32, codes, job->type, count);
  }
  if (job->scales) scale_head(job, LN_STAGE_MUL, head, numbers);
}

static void decode_heads(const void *context, size_t begin, size_t end, void *scratch) {
  (void)scratch;
  const ln_kv_quantize *job = context;
  size_t count = job->length * job->size, bytes = count >> (job->type == LN_UINT8);
  for (size_t head = begin; head < end; head++) {
    ln_kv_dequantize_head(job, head, job->codes + head * bytes, job->numbers + head * count);
  }
}

void ln_kv_dequantize_rows(const ln_kv_quantize *job) {
  ln_parallel(job->batch * job->heads, (uint64_t)job->length * job->size, decode_heads, job);
}
