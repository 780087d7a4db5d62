// Samples a language model's next token on the GPU, so that only the token is read back. Each pass
// over the vocabulary is a dispatch of shaders/choose_token.wgsl: two for a greedy choice, three
// for a draw, and four more for each of top-k and top-p, which are radix selects.
#include "device/jobs/token.h"

#include "device/gpu/dispatch.h"

// As in the shader.
typedef enum { NO_PASS, SCORE, HISTOGRAM, SUM, CHOOSE } pass_kind;
enum { LANES = 256, STATE_WORDS = 8 };

typedef struct {
  pass_kind kind;
  size_t step; // of a radix select
  bool by_sum; // it is top-p's, and not top-k's
} pass;

enum { RADIX_STEPS = 4, MOST_PASSES = 2 * RADIX_STEPS + 3 };

// Returns how many there are.
static size_t list_passes(pass *passes, const ln_token_choice *how, size_t vocabulary) {
  size_t count = 0;
  passes[count++] = (pass){.kind = SCORE};
  if (how->temperature != 0) {
    for (size_t i = 0; how->top_k < vocabulary && i < RADIX_STEPS; i++)
      passes[count++] = (pass){.kind = HISTOGRAM, .step = i};
    for (size_t i = 0; how->top_p < 1 && i < RADIX_STEPS; i++)
      passes[count++] = (pass){.kind = HISTOGRAM, .step = i, .by_sum = true};
    passes[count++] = (pass){.kind = SUM};
  }
  passes[count++] = (pass){.kind = CHOOSE};
  return count;
}

bool ln_gpu_supports_choose_token(const ln_choose_token_job *job) {
  // A block's sums of mantissas have to fit 32 bits.
  enum { LARGEST_VOCABULARY = 1 << 25 };
  return job->logits->count <= LARGEST_VOCABULARY &&
         ln_gpu_can_bind(
             &(ln_bindings){.written = {job->result}, .read = {job->logits, job->seen}});
}

bool ln_gpu_choose_token(ln_call *call, const ln_choose_token_job *job) {
  const ln_token_choice *how = &job->sampling;
  const ln_tensor *scores = ln_temporary(call, LN_FLOAT32, &job->logits->shape);
  enum { MOST_BLOCKS = 64 };
  size_t count = job->logits->count;
  size_t block_size = ln_round_up(ln_ceil_div(count, MOST_BLOCKS), (size_t)4 * LANES);
  size_t blocks = ln_ceil_div(count, block_size), result_words = STATE_WORDS + blocks * LANES;
  // A pass reads one half of this, and writes the other.
  const ln_tensor *results = ln_temporary(call, LN_UINT32, LN_SHAPE(2, result_words));
  if (!scores || !results) return false;
  ln_dispatch common;
  ln_dispatch_begin(&common, "choose_token");
  ln_dispatch_int(&common, "count", (int64_t)scores->count);
  ln_dispatch_int(&common, "seen_count", (int64_t)job->seen->count);
  ln_dispatch_int(&common, "top_k", (int64_t)ln_min(how->top_k, scores->count));
  ln_dispatch_float(&common, "top_p", how->top_p);
  ln_dispatch_float(&common, "temperature", how->temperature);
  ln_dispatch_float(&common, "penalty", how->penalty);
  ln_dispatch_float(&common, "random", how->random);
  ln_dispatch_bind(&common, "logits", job->logits, LN_READ);
  ln_dispatch_bind(&common, "seen", job->seen, LN_READ);
  ln_dispatch_bind(&common, "scores", scores, LN_WRITE);
  ln_dispatch_bind(&common, "token", job->result, LN_WRITE);
  ln_dispatch_bind(&common, "results", results, LN_WRITE);
  ln_dispatch_int(&common, "block_size", (int64_t)block_size);
  ln_dispatch_int(&common, "blocks", (int64_t)blocks);

  pass passes[MOST_PASSES];
  size_t pass_count = list_passes(passes, how, count);
  for (size_t i = 0; i < pass_count; i++) {
    pass current = passes[i], previous = i ? passes[i - 1] : (pass){.kind = NO_PASS};
    const size_t values[] = {
        current.kind,  current.step,  current.by_sum,  i % 2 * result_words,
        previous.kind, previous.step, previous.by_sum, (i + 1) % 2 * result_words};
    static const char *const names[] = {"current_pass",    "step",          "by_sum",
                                        "start",           "previous_pass", "previous_step",
                                        "previous_by_sum", "previous_start"};
    ln_dispatch dispatch = common;
    for (size_t j = 0; j < LN_COUNT_OF(names); j++) ln_dispatch_int(&dispatch, names[j], values[j]);
    if (!ln_dispatch_run(&dispatch, current.kind == CHOOSE ? 1 : blocks)) return false;
  }
  return true;
}
