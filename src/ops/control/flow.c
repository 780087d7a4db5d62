// If and Loop. Each is called again whenever the subgraph that it entered has finished.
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

static bool push(ln_tensor **stack, ln_tensor *item) {
  ln_tensor *grown = *stack ? ln_tensor_grown(*stack) : ln_stack_new(item, 0, 1);
  ln_tensor_release(*stack);
  *stack = grown;
  return grown && ln_tensor_place(grown, 0, grown->shape.dims[0] - 1, item);
}

static ln_tensor *finished_stack(ln_tensor *stack, const ln_body *body, size_t output) {
  if (stack) return ln_tensor_retain(stack);
  ln_tensor pattern;
  return ln_stack_new(ln_body_output_pattern(&pattern, body, output), 0, 0);
}

static bool loop(ln_call *call) {
  const ln_body *body = *(const ln_body **)call->params;
  size_t carried = body->input_count - FIRST_CARRIED;
  call->first_passed = 1;
  call->passed_count = carried;
  ln_tensor **stacks = ln_state_items(call, call->output_count);
  if (!stacks) return false;
  const ln_tensor *condition = call->in[1];
  if (call->entries) {
    ln_tensor *const *results = ln_tensor_items(call->results);
    for (size_t i = carried; i < call->output_count; i++) {
      if (ln_wants(call, i) && !push(&stacks[i], results[1 + i])) return false;
    }
    // A loop with a count and no condition ignores the body's.
    if (condition || !call->in[0]) condition = results[0];
  }
  int64_t limit = INT64_MAX;
  bool holds;
  if (!ln_read_int(call->in[0], "M", &limit) || !read_condition(condition, &holds)) return false;
  if (holds && (int64_t)call->entries < limit) return enter_iteration(call, body, condition);
  for (size_t i = 0; i < call->output_count; i++) {
    call->out[i] = i < carried ? take_carried(call, i) : finished_stack(stacks[i], body, 1 + i);
  }
  return !ln_failed();
}

LN_FAMILY(flow,
          LN_OP(If, 1, LN_LATEST, "b", branch, .flags = LN_ON_ANY_DEVICE, .on_host = LN_FIRST_INPUT,
                .outputs = LN_ANY_NUMBER, LN_PARAMS(branches, configure_if), .id = LN_ID_IF),
          LN_OP(Loop, 1, LN_LATEST, "|lb*+", loop, .flags = LN_ON_ANY_DEVICE,
                .on_host = LN_INPUT(COUNT) | LN_INPUT(CONDITION), .as_found = LN_ALL_INPUTS,
                .outputs = LN_ANY_NUMBER, LN_PARAMS(const ln_body *, configure_loop)));
