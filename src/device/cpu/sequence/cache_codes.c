#include "device/cpu/sequence/cache_codes.h"

#include "core/threads.h"
#include "device/cpu/elementwise/quantize.h"
#include "device/cpu/elementwise/stages.h"
#include "device/cpu/move/convert.h"

enum { NIBBLE_ZERO = 8, NIBBLE_MASK = 15 };

static const ln_quantization whole_bytes = {1, 0, INT8_MIN, INT8_MAX};

// `head` counts through the batch.
static void scale_head(const ln_cache_codes *job, ln_stage_kind kind, size_t head) {
  const float *scales = job->scales + (job->by_channel ? head % job->heads * job->size : 0);
  float *numbers = job->numbers + head * job->length * job->size;
  ln_stages_apply((ln_stages){&(ln_stage){kind, .operand = {scales, 0, job->by_channel}}, 1},
                  &(ln_tile){numbers, job->size, job->length, job->size});
}

void ln_cache_encode(const ln_cache_codes *job) {
  size_t heads = job->batch * job->heads, count = heads * job->length * job->size;
  for (size_t head = 0; head < heads; head++) scale_head(job, LN_STAGE_DIV, head);
  if (job->type == LN_INT8) {
    ln_quantize(&whole_bytes, job->numbers, job->codes, count);
  } else if (job->type == LN_UINT8) {
    for (size_t i = 0; i < count; i += 2) {
      uint8_t pair[2];
      ln_quantize(&(ln_quantization){1, NIBBLE_ZERO, 0, NIBBLE_MASK}, job->numbers + i, pair, 2);
      job->codes[i / 2] = (uint8_t)(pair[0] | pair[1] << 4);
    }
  } else {
    ln_convert(job->codes, job->type, job->numbers, LN_FLOAT32, count);
  }
}

static void decode_heads(const void *context, size_t begin, size_t end, void *scratch) {
  (void)scratch;
  const ln_cache_codes *job = context;
  size_t count = job->length * job->size;
  for (size_t head = begin; head < end; head++) {
    size_t first = head * count;
    float *numbers = job->numbers + first;
    if (job->type == LN_INT8) {
      ln_dequantize(&whole_bytes, job->codes + first, numbers, count);
    } else if (job->type == LN_UINT8) {
      const uint8_t *pairs = job->codes + first / 2;
      for (size_t i = 0; i < count / 2; i++) {
        numbers[2 * i] = (float)((pairs[i] & NIBBLE_MASK) - NIBBLE_ZERO);
        numbers[2 * i + 1] = (float)((pairs[i] >> 4) - NIBBLE_ZERO);
      }
    } else {
      ln_convert(numbers, LN_FLOAT32, job->codes + first, job->type, count);
    }
    scale_head(job, LN_STAGE_MUL, head);
  }
}

void ln_cache_decode(const ln_cache_codes *job) {
  ln_parallel(job->batch * job->heads, (uint64_t)job->length * job->size, decode_heads, job);
}
