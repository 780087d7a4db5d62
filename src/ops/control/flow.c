// If and Loop. Neither calls its subgraph: it asks the evaluator to enter it, and is called again
// with the results. Only counts and conditions are read on the host, so values stay on their
// device.
#include "ops/control/body.h"
#include "ops/movement/parts.h"

static bool read_condition(const ln_tensor *tensor, bool *holds) {
  int64_t value = 1;
  if (!ln_expect_type(tensor, "cond", LN_TYPE(BOOL)) || !ln_read_int(tensor, "cond", &value)) {
    return false;
  }
  *holds = value != 0;
  return true;
}

typedef struct {
  const ln_body *then_branch, *else_branch;
} branches;

static const ln_body *read_branch(ln_config *config, const char *name) {
  return ln_omit_unwanted(ln_read_body(config, name, 0, config->output_count), 0, 0, 0);
}

static bool configure_if(ln_config *config, void *params) {
  branches *bodies = params;
  bodies->then_branch = read_branch(config, "then_branch");
  bodies->else_branch = read_branch(config, "else_branch");
  return !ln_failed();
}

static bool branch(ln_call *call) {
  const branches *bodies = call->params;
  if (call->entries) {
    for (size_t i = 0; i < call->output_count; i++) call->out[i] = ln_take_result(call, i);
    return true;
  }
  call->passed_count = call->output_count;
  bool holds;
  return read_condition(call->in[0], &holds) &&
         ln_enter(call, holds ? bodies->then_branch : bodies->else_branch,
                  ln_tensor_new(LN_SEQUENCE, LN_SHAPE(0)));
}

// The inputs of the node and of its body are a count, a condition and the carried values.
// The body gives a condition, the carried values and the scan outputs.
enum { COUNT, CONDITION, FIRST_CARRIED };

static bool configure_loop(ln_config *config, void *body) {
  size_t inputs = ln_max(config->input_count, FIRST_CARRIED);
  size_t outputs = 1 + ln_max(config->output_count, inputs - FIRST_CARRIED);
  *(const ln_body **)body = ln_omit_unwanted(ln_read_body(config, "body", inputs, outputs), 1,
                                             FIRST_CARRIED, inputs - FIRST_CARRIED);
  return !ln_failed();
}

// Takes the reference, so that the body can change the value in place.
static ln_tensor *take_carried(ln_call *call, size_t index) {
  if (call->entries) return ln_take_result(call, 1 + index);
  ln_tensor *initial = call->in[FIRST_CARRIED + index];
  call->in[FIRST_CARRIED + index] = NULL;
  return initial;
}

static bool enter_iteration(ln_call *call, const ln_body *body, const ln_tensor *condition) {
  ln_tensor *arguments = ln_hold(call, ln_tensor_new(LN_SEQUENCE, LN_SHAPE(body->input_count)));
  if (!arguments) return false;
  ln_tensor **items = ln_tensor_items(arguments);
  items[0] = ln_tensor_new(LN_INT64, body->first_input_is_list ? LN_SHAPE(1) : &ln_scalar_shape);
  items[1] = ln_tensor_new(LN_BOOL, condition ? &condition->shape : &ln_scalar_shape);
  for (size_t i = FIRST_CARRIED; i < body->input_count; i++) {
    items[i] = take_carried(call, i - FIRST_CARRIED);
  }
  if (ln_failed()) return false;
  *(int64_t *)items[0]->data = (int64_t)call->entries;
  *(uint8_t *)items[1]->data = 1;
  return ln_enter(call, body, ln_tensor_retain(arguments));
}

static bool lengthen(ln_tensor **stack, size_t rows) {
  ln_tensor *old = *stack, box;
  ln_shape shape = old->shape;
  shape.dims[0] = rows;
  ln_tensor *longer = ln_tensor_new_on(ln_device_of(old), old->type, &shape, NULL);
  if (!longer) return false;
  longer->stands_for = old->stands_for;
  ln_box_whole(&box, longer);
  ln_box_narrow(&box, 0, 0, old->shape.dims[0]);
  if (ln_tensor_copy(&box, old)) return ln_tensor_replace(stack, longer);
  ln_tensor_release(longer);
  return false;
}

// Stores the scan output of iteration `index`. The stack grows geometrically, up to `limit` rows.
static bool push(ln_tensor **stack, size_t index, int64_t limit, ln_tensor *item) {
  if (!*stack || index == (*stack)->shape.dims[0]) {
    size_t rows = index + 1 + index / 2;
    if ((int64_t)rows > limit) rows = (size_t)limit;
    if (!(*stack ? lengthen(stack, rows)
                 : ln_tensor_replace(stack, ln_stack_new(ln_device_of(item), item, 0, rows))))
      return false;
  }
  return ln_tensor_place(*stack, 0, index, item);
}

static ln_tensor *finished_stack(ln_tensor *stack, size_t rows, const ln_body *body,
                                 size_t output) {
  if (stack) return ln_tensor_range(stack, 0, 0, rows);
  ln_tensor pattern;
  return ln_stack_new(LN_CPU, ln_body_output_pattern(&pattern, body, output), 0, 0);
}

static bool loop(ln_call *call) {
  const ln_body *body = *(const ln_body **)call->params;
  size_t carried = body->input_count - FIRST_CARRIED;
  // A loop with a count and no condition ignores the body's.
  bool reads_condition = call->in[CONDITION] || !call->in[COUNT];
  call->first_passed = reads_condition;
  call->passed_count = body->output_count - reads_condition;
  int64_t limit = INT64_MAX;
  if (!ln_read_int(call->in[COUNT], "M", &limit)) return false;
  ln_tensor **stacks = ln_state_items(call, call->output_count);
  if (!stacks) return false;
  const ln_tensor *condition = call->in[CONDITION];
  if (call->entries) {
    ln_tensor *const *results = ln_tensor_items(call->results);
    for (size_t i = carried; i < call->output_count; i++) {
      if (ln_wants(call, i) && !push(&stacks[i], call->entries - 1, limit, results[1 + i]))
        return false;
    }
    if (reads_condition) condition = results[0];
  }
  bool holds;
  if (!read_condition(condition, &holds)) return false;
  if (holds && (int64_t)call->entries < limit) return enter_iteration(call, body, condition);
  for (size_t i = 0; i < call->output_count; i++) {
    call->out[i] =
        i < carried ? take_carried(call, i) : finished_stack(stacks[i], call->entries, body, 1 + i);
  }
  return !ln_failed();
}

LN_FAMILY(flow,
          LN_OP(If, 1, LN_LATEST, "b", branch, .flags = LN_ON_ANY_DEVICE, .on_host = LN_FIRST_INPUT,
                .outputs = LN_ANY_NUMBER, LN_PARAMS(branches, configure_if), .id = LN_ID_IF),
          LN_OP(Loop, 1, LN_LATEST, "|lb*+", loop, .flags = LN_ON_ANY_DEVICE,
                .on_host = LN_INPUT(COUNT) | LN_INPUT(CONDITION), .as_found = LN_ALL_INPUTS,
                .outputs = LN_ANY_NUMBER, LN_PARAMS(const ln_body *, configure_loop)));
