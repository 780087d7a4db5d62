// Einsum, as a chain of batched matmuls. Diagonals and transposes are views.
#include <math.h>
#include <string.h>

#include "ops/linear/plain_matmul.h"
#include "ops/movement/views.h"

// A label is a letter, or the number of one of the axes that an ellipsis stands for.
enum { LABEL_COUNT = 128 };

static bool is_letter(char c) { return (c | 32) >= 'a' && (c | 32) <= 'z'; }

static bool too_many_axes(void) {
  return ln_fail(LN_LIMIT, "a tensor's rank is over the limit of %d", LN_MAX_RANK);
}

// ---- The equation

// The params: a term for each input, then the output's, each ended by a comma. An ellipsis is '.'.
static bool configure(ln_config *config, void *params) {
  if (!ln_attr_require(config, "equation")) return false;
  const char *equation = ln_attr_string(config, "equation", "");
  char *terms = ln_arena_alloc(config->arena, strlen(equation) + LABEL_COUNT, 1), *end = terms;
  if (!terms) return false;
  *(char **)params = terms;
  size_t uses[LABEL_COUNT] = {0}, inputs = 1;
  bool in_output = false, has_ellipsis = false;
  for (const char *at = equation; *at; at++) {
    if (is_letter(*at)) {
      size_t *used = &uses[(size_t)*at];
      if (in_output && !*used) {
        return ln_invalid("the output of equation '%s' repeats '%c', or no input has it", equation,
                          *at);
      }
      *used = in_output ? 0 : *used + 1;
      *end++ = *at;
    } else if (!strncmp(at, "...", 3) && !has_ellipsis) {
      has_ellipsis = true;
      *end++ = '.';
      at += 2;
    } else if (!in_output && (*at == ',' || !strncmp(at, "->", 2))) {
      in_output = *at == '-';
      has_ellipsis = false;
      *end++ = ',';
      inputs += !in_output;
      at += in_output;
    } else if (*at != ' ') {
      return ln_invalid("equation '%s' is malformed at character %td", equation, at - equation + 1);
    }
  }
  if (!in_output) {
    *end++ = ',';
    *end++ = '.';
    for (int letter = 'A'; letter <= 'z'; letter++) {
      if (uses[letter] == 1) *end++ = (char)letter;
    }
  }
  *end = ',';
  return inputs == config->input_count ||
         ln_invalid("equation '%s' has %zu inputs, and the node %zu", equation, inputs,
                    config->input_count);
}

typedef struct {
  size_t rank;
  uint8_t of[LN_MAX_RANK];
} labels;

// Reads a term for a tensor of this rank, and steps past it. Ellipses line up at their ends.
static bool read_term(const char **term, size_t rank, labels *read) {
  size_t size = strcspn(*term, ",");
  bool has_ellipsis = strcspn(*term, ".,") < size;
  if (has_ellipsis ? rank + 1 < size : rank != size) {
    return ln_reject("a term names %zu axes of a tensor of rank %zu", size - has_ellipsis, rank);
  }
  for (read->rank = 0; **term != ','; ++*term) {
    if (**term != '.') read->of[read->rank++] = (uint8_t)**term;
    for (size_t left = rank + 1 - size; **term == '.' && left--;)
      read->of[read->rank++] = (uint8_t)left;
  }
  ++*term;
  return true;
}

// ---- Contraction

typedef struct {
  ln_tensor *tensor;
  labels labels;
} operand;

typedef struct {
  ln_call *call;
  size_t sizes[LABEL_COUNT];
  // How many of the operands that are left vary along the label. The output counts as one.
  size_t users[LABEL_COUNT];
} contraction;

// Whether the operand changes along the label. An axis of size 1 is broadcast.
static bool varies(const operand *x, uint8_t label) {
  for (size_t i = 0; i < x->labels.rank; i++) {
    if (x->labels.of[i] == label && x->tensor->shape.dims[i] != 1) return true;
  }
  return false;
}

static ln_shape shape_of(const contraction *job, const labels *axes) {
  ln_shape shape = {axes->rank};
  for (size_t i = 0; i < axes->rank; i++) shape.dims[i] = job->sizes[axes->of[i]];
  return shape;
}

// A view with exactly these axes: transposed, broadcast, and along any diagonal.
static ln_tensor *view_as(const contraction *job, const operand *x, const labels *axes) {
  ptrdiff_t own[LN_MAX_RANK], strides[LN_MAX_RANK] = {0};
  ln_tensor_broadcast_strides(x->tensor, x->labels.rank, own);
  for (size_t i = 0; i < axes->rank; i++) {
    for (size_t from = 0; from < x->labels.rank; from++) {
      if (x->labels.of[from] == axes->of[i]) strides[i] += own[from];
    }
  }
  ln_shape shape = shape_of(job, axes);
  return ln_hold(job->call, ln_tensor_view(x->tensor, &shape, strides, 0));
}

// The operand as [batch, rows, columns], which its axes make up in this order.
static ln_tensor *as_matrices(const contraction *job, const operand *x, const labels *axes,
                              const ln_shape *shape) {
  ln_tensor *view = view_as(job, x, axes);
  return view ? ln_hold(job->call, ln_tensor_reshaped(view, shape)) : NULL;
}

// Where nothing is summed, the product is an elementwise one, broadcast.
static ln_tensor *multiply(ln_call *call, ln_tensor *left, ln_tensor *right) {
  if (left->type != LN_FLOAT32 || left->shape.dims[2] > 1)
    return ln_matmul(call, left, right, false, NULL);
  return ln_apply_stages(call, (ln_tensor *[]){left, right}, LN_STAGES({.kind = LN_STAGE_MUL}));
}

// What a label is to a matmul. The bits say which of A, B and the result have it.
enum { IN_A = 1, IN_B = 2, IN_RESULT = 4 };
enum { BATCH = 7, ROW = IN_A | IN_RESULT, SUMMED = IN_A | IN_B, COLUMN = IN_B | IN_RESULT };

static uint8_t label_of_pair(const operand *a, const operand *b, size_t at) {
  return at < a->labels.rank ? a->labels.of[at] : b->labels.of[at - a->labels.rank];
}

static int role_of(const contraction *job, const operand *a, const operand *b, uint8_t label) {
  size_t in_a = varies(a, label), in_b = varies(b, label);
  if (!in_a && !in_b) return 0;
  return job->users[label] > in_a + in_b ? (int)(in_a * IN_A | in_b * IN_B | IN_RESULT) : SUMMED;
}

// Replaces `a` with its product with `b`, summed over the labels that nothing else has.
static bool contract(contraction *job, operand *a, const operand *b) {
  static const uint8_t roles[] = {BATCH, ROW, SUMMED, COLUMN};
  labels axes[3] = {{0}};        // of A, B and the result
  size_t sizes[] = {1, 1, 1, 1}; // of each role
  for (size_t r = 0; r < sizeof roles; r++) {
    for (size_t at = 0; at < a->labels.rank + b->labels.rank; at++) {
      uint8_t label = label_of_pair(a, b, at);
      int role = role_of(job, a, b, label);
      const labels *holder = &axes[role == COLUMN];
      if (role != roles[r] || memchr(holder->of, label, holder->rank)) continue;
      for (size_t i = 0; i < 3; i++) {
        if (!(role >> i & 1)) continue;
        if (axes[i].rank == LN_MAX_RANK) return too_many_axes();
        axes[i].of[axes[i].rank++] = label;
      }
      sizes[r] *= job->sizes[label];
    }
  }
  for (size_t i = 0; i < axes[2].rank; i++) {
    job->users[axes[2].of[i]] -= varies(a, axes[2].of[i]) && varies(b, axes[2].of[i]);
  }
  ln_shape shape = shape_of(job, &axes[2]);
  ln_tensor *left = as_matrices(job, a, &axes[0], LN_SHAPE(sizes[0], sizes[1], sizes[2]));
  ln_tensor *right = as_matrices(job, b, &axes[1], LN_SHAPE(sizes[0], sizes[2], sizes[3]));
  ln_tensor *product = left && right ? multiply(job->call, left, right) : NULL;
  *a = (operand){product ? ln_hold(job->call, ln_tensor_reshaped(product, &shape)) : NULL, axes[2]};
  return a->tensor;
}

// Sums over the labels that only `x` has.
static bool sum_private_labels(contraction *job, operand *x) {
  bool any = false;
  for (size_t i = 0; i < x->labels.rank; i++) {
    any |= job->users[x->labels.of[i]] == 1 && varies(x, x->labels.of[i]);
  }
  if (!any) return true;
  ln_tensor *one = ln_hold(job->call, ln_tensor_new(LN_UINT8, &ln_scalar_shape));
  if (!one) return false;
  *(uint8_t *)one->data = 1;
  one = ln_as_type(job->call, one, x->tensor->type);
  return one && contract(job, x, &(operand){one});
}

// The multiplications of a matmul, and the elements of its result.
static double cost_of(const contraction *job, const operand *a, const operand *b) {
  bool seen[LABEL_COUNT] = {0};
  double elements = 1, depth = 1;
  size_t rank = 0;
  for (size_t at = 0; at < a->labels.rank + b->labels.rank; at++) {
    uint8_t label = label_of_pair(a, b, at);
    int role = seen[label] ? 0 : role_of(job, a, b, label);
    seen[label] = true;
    if (role) *(role == SUMMED ? &depth : &elements) *= (double)job->sizes[label];
    rank += (role & IN_RESULT) != 0;
  }
  return rank > LN_MAX_RANK ? INFINITY : elements * (depth + 1);
}

// Multiplies the cheapest pair until only the last operand is left. The search is among the first
// few, so that its own cost stays linear.
static bool contract_all(contraction *job, operand *left, size_t count) {
  enum { SEARCHED = 12 };
  for (; count > 1; left++, count--) {
    size_t first = 0, second = 1;
    double least = INFINITY;
    for (size_t b = 1; b < ln_min(count, SEARCHED); b++) {
      for (size_t a = 0; a < b; a++) {
        double cost = cost_of(job, &left[a], &left[b]);
        if (cost >= least) continue;
        least = cost;
        first = a;
        second = b;
      }
    }
    if (!contract(job, &left[first], &left[second])) return false;
    left[second] = left[first];
    left[first] = left[0];
  }
  return true;
}

// Sets the labels' sizes and users, and the output's labels.
static bool survey(contraction *job, const char *term, labels *output) {
  const ln_call *call = job->call;
  size_t ellipsis_rank = 0;
  for (size_t label = 0; label < LABEL_COUNT; label++) job->sizes[label] = 1;
  for (size_t input = 0; input < call->input_count; input++) {
    const ln_shape *shape = &call->in[input]->shape;
    labels axes;
    if (!read_term(&term, shape->rank, &axes)) return false;
    for (size_t i = 0; i < axes.rank; i++) {
      size_t label = axes.of[i], dim = shape->dims[i], *size = &job->sizes[label];
      size_t first = (size_t)((uint8_t *)memchr(axes.of, (int)label, axes.rank) - axes.of);
      if (dim != shape->dims[first] || (dim != 1 && *size != 1 && dim != *size)) {
        return ln_reject(
            "axis %zu of input %zu, of shape %s, does not match the others of its label", i, input,
            LN_SHOW(shape));
      }
      if (dim != 1) *size = dim;
      job->users[label] += dim != 1 && first == i;
      if (label < LN_MAX_RANK) ellipsis_rank = ln_max(ellipsis_rank, label + 1);
    }
  }
  size_t rank = strcspn(term, ",");
  if (strchr(term, '.')) rank += ellipsis_rank - 1;
  if (rank > LN_MAX_RANK) return too_many_axes();
  if (!read_term(&term, rank, output)) return false;
  for (size_t i = 0; i < rank; i++) job->users[output->of[i]]++;
  return true;
}

static bool einsum(ln_call *call) {
  const char *term = *(const char **)call->params;
  contraction job = {call};
  labels output;
  if (!survey(&job, term, &output)) return false;
  for (size_t i = 0; i < call->input_count; i++) {
    if (call->in[i]->count) continue;
    ln_shape shape = shape_of(&job, &output);
    ln_tensor *zeros = ln_output_take(call, 0, ln_tensor_new(call->in[0]->type, &shape));
    if (zeros) memset(zeros->data, 0, ln_tensor_bytes(zeros));
    return zeros;
  }
  size_t count = call->input_count;
  operand *operands = ln_scratch(call, count, sizeof *operands);
  if (!operands) return false;
  for (size_t i = 0; i < count; i++) {
    operand *x = &operands[i];
    x->tensor = call->in[i];
    if (!read_term(&term, x->tensor->shape.rank, &x->labels) || !sum_private_labels(&job, x)) {
      return false;
    }
  }
  if (!contract_all(&job, operands, count)) return false;
  ln_tensor *view = view_as(&job, &operands[count - 1], &output);
  return view && ln_output_share(call, 0, view);
}

LN_FAMILY(einsum,
          LN_OP(Einsum, 12, LN_LATEST, "T+", einsum, .types = LN_NUMBERS, .strided = LN_ALL_INPUTS,
                .flags = LN_WIDEN_HALF_FLOATS | LN_ON_ANY_DEVICE, LN_PARAMS(char *, configure)));
