// The operators that `generate` adds to a language model's graph, so that a token is chosen on the
// device where the logits lie and only the token leaves it.
#include "device/jobs/token.h"
#include "ops/axes.h"

// Takes logits [batch, tokens, vocabulary], perhaps without the leading axes, a count and the size
// of the batch. Gives the last `count` tokens of each sample as float32 [batch * count,
// vocabulary].
static bool last_logits(ln_call *call) {
  ln_tensor *logits = call->in[0];
  int64_t count = 1;
  if (!ln_expect_rank(logits, "the output of logits", 1, LN_MAX_RANK) ||
      !ln_read_int(call->in[1], "the count", &count)) {
    return false;
  }
  if (!logits->count) return ln_reject("the output of logits is empty");
  size_t rank = logits->shape.rank, vocabulary = logits->shape.dims[rank - 1];
  // Of two axes, the first counts the samples if there are as many, and otherwise the tokens.
  int64_t batch = 1;
  if (!ln_read_int(call->in[2], "the batch", &batch)) return false;
  bool has_tokens = rank > 2 || (rank == 2 && batch == 1);
  size_t tokens = has_tokens ? logits->shape.dims[rank - 2] : 1;
  if (count < 1 || (uint64_t)count > tokens ||
      logits->count / vocabulary / tokens != (uint64_t)batch) {
    return ln_reject("the output of logits has shape %s, expected %lld samples of %lld tokens",
                     LN_SHOW(&logits->shape), (long long)batch, (long long)count);
  }
  if (has_tokens) logits = ln_slice_axis(call, logits, rank - 2, tokens - count, count);
  if (!logits || !(logits = ln_as_type(call, logits, LN_FLOAT32))) return false;
  ln_tensor *rows = ln_output_take(
      call, 0, ln_tensor_view(logits, LN_SHAPE(logits->count / vocabulary, vocabulary), NULL, 0));
  if (rows) rows->stands_for = LN_UNDEFINED;
  return rows;
}

enum { LOGITS, SEEN, SETTINGS };
enum { TEMPERATURE, TOP_K, TOP_P, PENALTY, RANDOM, SETTING_COUNT };

// Takes one row of logits, the distinct tokens that the repetition penalty applies to, and the
// settings. Gives the token as int32 [1, 1], or -1 if none can be chosen.
static bool sample(ln_call *call) {
  ln_tensor *logits = call->in[LOGITS];
  if (!ln_expect_count(call->in[SETTINGS], "the settings", SETTING_COUNT)) return false;
  if (!logits->count) return ln_reject("there are no logits");
  const float *settings = call->in[SETTINGS]->data;
  size_t top_k = settings[TOP_K] < (float)logits->count ? (size_t)settings[TOP_K] : logits->count;
  ln_choose_token_job job = {
      .logits = ln_hold(call, ln_tensor_view(logits, LN_SHAPE(logits->count), NULL, 0)),
      .seen = call->in[SEEN],
      .sampling = {.temperature = settings[TEMPERATURE],
                   .top_k = top_k,
                   .top_p = settings[TOP_P],
                   .penalty = settings[PENALTY],
                   .random = settings[RANDOM]},
      .result = ln_output(call, 0, LN_INT32, LN_SHAPE(1, 1)),
  };
  return !ln_failed() && ln_run_choose_token(call, &job);
}

// Joins its inputs into one float32 list; see graph/length_switches.c. Short lists are taken whole,
// and other tensors by their last element. Inputs that were merged into one value are listed once.
static bool length_switches(ln_call *call) {
  ln_tensor **parts = ln_scratch(call, call->input_count, sizeof(ln_tensor *));
  size_t count = 0, total = 0;
  for (size_t i = 0; parts && i < call->input_count; i++) {
    ln_tensor *input = call->in[i];
    size_t first = 0;
    while (call->in[first] != input) first++;
    if (first < i || !input->count || !ln_type_in(input->type, LN_CONVERTIBLE)) continue;
    enum { LONGEST_LIST = 256 };
    size_t taken = input->shape.rank == 1 && input->count <= LONGEST_LIST ? input->count : 1;
    ptrdiff_t skipped = (ptrdiff_t)(input->count - taken);
    ln_tensor *last = ln_hold(call, ln_tensor_view(input, LN_SHAPE(taken), NULL, skipped));
    if (!last || !(parts[count++] = ln_as_type(call, last, LN_FLOAT32))) return false;
    total += taken;
  }
  ln_tensor *list = ln_output(call, 0, LN_FLOAT32, LN_SHAPE(total));
  return list && (!total || ln_tensor_join(list, parts, count, 0));
}

#define SAMPLE(name, ...)                                                                          \
  LN_OP(name, 1, LN_LATEST, "fTf", sample, .domain = LN_FUSED, .types = LN_TYPE(INT32), __VA_ARGS__)

LN_FAMILY(sample,
          LN_OP(LastLogits, 1, LN_LATEST, "xii", last_logits, .domain = LN_FUSED,
                .flags = LN_ON_ANY_DEVICE, .on_host = ~LN_FIRST_INPUT, .strided = LN_FIRST_INPUT,
                .as_found = LN_FIRST_INPUT),
          SAMPLE(Sample, .flags = LN_ON_ANY_DEVICE, .on_host = LN_INPUT(SETTINGS)),
          // For logits that JavaScript has changed, which are not worth a trip to the GPU.
          SAMPLE(SampleOnCpu, .flags = 0),
          LN_OP(LengthSwitches, 1, LN_LATEST, "|*+", length_switches, .domain = LN_FUSED,
                .flags = LN_ON_ANY_DEVICE, .as_found = LN_ALL_INPUTS));
