// GroupedMatMul, the product of a mixture of experts: one Gemm for each group that has tokens.
#include <string.h>

#include "ops/borrow.h"
#include "ops/movement/parts.h"
#include "ops/transformer/precision.h"

enum { TOKENS, WEIGHTS, GROUPS, BIAS };

typedef struct {
  bool transposed;
  ln_borrowed gemm;
} grouped_params;

// The selections of each group, as a linked list of their positions plus one.
typedef struct {
  size_t *first, *next;
} selections;

static bool configure(ln_config *config, void *memory) {
  grouped_params *params = memory;
  params->transposed = ln_attr_int(config, "transB", 0) != 0;
  return ln_borrow(config, "Gemm", 13, &params->gemm);
}

static bool list_selections(ln_call *call, size_t groups, selections *lists) {
  const ln_tensor *indices = call->in[GROUPS];
  lists->first = ln_scratch(call, groups, sizeof(size_t));
  lists->next = ln_scratch(call, indices->count, sizeof(size_t));
  if (!lists->first || !lists->next) return false;
  memset(lists->first, 0, groups * sizeof(size_t));
  for (size_t i = indices->count; i--;) {
    int64_t group = ln_int_at(indices, i);
    if (group < 0 || group >= (int64_t)groups) {
      return ln_reject("group_indices has %lld, but there are %zu groups", (long long)group,
                       groups);
    }
    lists->next[i] = lists->first[group];
    lists->first[group] = i + 1;
  }
  return true;
}

// A new reference to one group's part of a dense tensor. Halves are widened a group at a time, so
// that those that no token chose cost nothing.
static ln_tensor *part_of(ln_call *call, ln_tensor *stack, size_t group, ln_type type) {
  const size_t *dims = stack->shape.dims;
  const ln_shape shape = {stack->shape.rank - 1, {dims[1], dims[2]}};
  ptrdiff_t offset = (ptrdiff_t)(group * (stack->count / dims[0]));
  ln_tensor *view = ln_hold(call, ln_tensor_view(stack, &shape, NULL, offset));
  return view ? ln_tensor_converted(view, type) : NULL;
}

static bool multiply_group(ln_call *call, const ln_tensor *tokens, const selections *lists,
                           size_t group, ln_tensor *result) {
  size_t k = tokens->shape.dims[1], per_token = result->shape.dims[1], n = result->shape.dims[2];
  size_t size = ln_type_size(result->type), count = 0;
  for (size_t at = lists->first[group]; at; at = lists->next[at - 1]) count++;
  ln_tensor *bias = call->in[BIAS];
  ln_tensor *in[] = {ln_tensor_new(result->type, LN_SHAPE(count, k)),
                     part_of(call, call->in[WEIGHTS], group, result->type),
                     bias ? part_of(call, bias, group, result->type) : NULL};
  for (size_t at = lists->first[group], row = 0; in[0] && at; at = lists->next[at - 1], row++) {
    memcpy(ln_element(in[0], row * k), ln_element(tokens, (at - 1) / per_token * k), k * size);
  }
  bool done = ln_borrowed_run(&((grouped_params *)call->params)->gemm, call, in, bias ? 3 : 2);
  for (size_t at = lists->first[group], row = 0; done && at; at = lists->next[at - 1], row++) {
    memcpy(ln_element(result, (at - 1) * n), ln_element(call->out[0], row * n), n * size);
  }
  for (size_t i = 0; i < LN_COUNT_OF(in); i++) ln_tensor_release(in[i]);
  return done;
}

static bool grouped_matmul(ln_call *call) {
  ln_tensor **in = call->in;
  bool transposed = ((const grouped_params *)call->params)->transposed;
  if (!ln_expect_rank(in[WEIGHTS], "weights", 3, 3) ||
      !ln_expect_rank(in[GROUPS], "group_indices", 2, 2)) {
    return false;
  }
  const size_t *dims = in[WEIGHTS]->shape.dims, *chosen = in[GROUPS]->shape.dims;
  size_t groups = dims[0], k = dims[1 + transposed], n = dims[2 - transposed];
  if (!ln_expect_shape(in[TOKENS], "input", LN_SHAPE(chosen[0], k)) ||
      !ln_expect_shape(in[BIAS], "bias", LN_SHAPE(groups, n))) {
    return false;
  }
  ln_type type = ln_working_type(in[TOKENS]);
  const ln_tensor *tokens = ln_as_type(call, in[TOKENS], type);
  ln_tensor *result = ln_temporary(call, type, LN_SHAPE(chosen[0], chosen[1], n));
  if (!tokens || !result) return false;
  selections lists;
  if (result->count && !list_selections(call, groups, &lists)) return false;
  for (size_t group = 0; result->count && group < groups; group++) {
    if (lists.first[group] && !multiply_group(call, tokens, &lists, group, result)) return false;
  }
  return ln_output_share(call, 0, result) && ln_convert_output(call, 0, ln_stated_type(in[TOKENS]));
}

LN_FAMILY(grouped_matmul,
          LN_OP(GroupedMatMul, 29, LN_LATEST, "TTi|T", grouped_matmul, .types = LN_FLOATS,
                .as_found = LN_ALL_INPUTS, LN_PARAMS(grouped_params, configure)));
