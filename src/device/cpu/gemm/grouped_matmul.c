// The CPU's grouped matmul, in which each row is multiplied by the matrices of the experts that it
// has chosen. The rows are bucketed by expert. Each expert that has any gathers them, runs one
// matmul, and scatters the results.
#include <string.h>

#include "device/jobs/experts.h"
#include "device/jobs/matmul.h"

// The choices of each expert, as a linked list of their positions plus one.
typedef struct {
  size_t *first, *next;
} choice_lists;

static bool list_choices(ln_call *call, const ln_grouped_matmul_job *job, choice_lists *lists) {
  const ln_tensor *choices = ln_as_type(call, job->choices, LN_INT64);
  size_t experts = job->layer.experts;
  lists->first = ln_scratch(call, experts, sizeof(size_t));
  lists->next = ln_scratch(call, job->choices->count, sizeof(size_t));
  if (!choices || !lists->first || !lists->next) return false;
  memset(lists->first, 0, experts * sizeof(size_t));
  for (size_t i = choices->count; i--;) {
    int64_t expert = ((const int64_t *)choices->data)[i];
    if (expert < 0 || expert >= (int64_t)experts) {
      return ln_fail(LN_RUN_FAILED, LN_NO_SUCH_GROUP, (long long)expert, experts);
    }
    lists->next[i] = lists->first[expert];
    lists->first[expert] = i + 1;
  }
  return true;
}

// A new reference to one expert's part of a dense tensor. float16 is widened an expert at a time,
// so that those that no token chose cost nothing.
static ln_tensor *part_of(ln_call *call, ln_tensor *stack, size_t expert, ln_type type) {
  const size_t *dims = stack->shape.dims;
  const ln_shape shape = {stack->shape.rank - 1, {dims[1], dims[2]}};
  ptrdiff_t offset = (ptrdiff_t)(expert * (stack->count / dims[0]));
  ln_tensor *view = ln_hold(call, ln_tensor_view(stack, &shape, NULL, offset));
  return view ? ln_tensor_converted(view, type) : NULL;
}

static char *row_of(const ln_tensor *tensor, size_t row, size_t bytes) {
  return (char *)tensor->data + row * bytes;
}

static bool multiply_rows(ln_call *call, const ln_grouped_matmul_job *job,
                          const choice_lists *lists, size_t expert) {
  enum { A, B, BIAS, RESULT, TENSOR_COUNT };
  const ln_expert_layer *layer = &job->layer;
  ln_type type = job->y->type;
  size_t k = layer->k, n = layer->n, size = ln_type_size(type), count = 0;
  size_t choices_per_row = job->choices->count / job->x->shape.dims[0];
  for (size_t at = lists->first[expert]; at; at = lists->next[at - 1]) count++;
  ln_tensor *own[TENSOR_COUNT] = {ln_tensor_new(type, LN_SHAPE(count, k)),
                                  part_of(call, layer->weights, expert, type),
                                  layer->bias ? part_of(call, layer->bias, expert, type) : NULL,
                                  ln_tensor_new(type, LN_SHAPE(count, n))};
  ln_matmul_plan matmul;
  bool done = !ln_failed() && ln_matmul_describe(&matmul, own[A], own[B], !job->is_by_rows);
  for (size_t at = lists->first[expert], row = 0; done && at; at = lists->next[at - 1], row++) {
    memcpy(row_of(own[A], row, k * size), row_of(job->x, (at - 1) / choices_per_row, k * size),
           k * size);
  }
  ln_chain chain;
  chain.count = chain.bound = 0;
  if (own[BIAS]) ln_chain_add_bias(&chain, own[BIAS]);
  done = done && ln_cpu_matmul(call, &(ln_matmul_job){.plan = &matmul,
                                                      .result = own[RESULT],
                                                      .chain = &chain,
                                                      .alpha = 1,
                                                      .beta = 1,
                                                      .addend = own[BIAS]});
  for (size_t at = lists->first[expert], row = 0; done && at; at = lists->next[at - 1], row++) {
    memcpy(row_of(job->y, at - 1, n * size), row_of(own[RESULT], row, n * size), n * size);
  }
  for (size_t i = 0; i < TENSOR_COUNT; i++) ln_tensor_release(own[i]);
  return done;
}

bool ln_cpu_grouped_matmul(ln_call *call, const ln_grouped_matmul_job *job) {
  choice_lists lists;
  if (!list_choices(call, job, &lists)) return false;
  for (size_t expert = 0; expert < job->layer.experts; expert++) {
    if (lists.first[expert] && !multiply_rows(call, job, &lists, expert)) return false;
  }
  return true;
}
