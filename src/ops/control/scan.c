// Scan and SequenceMap. Each asks the evaluator to enter its body once for each element, and is
// called again with the results. Scan passes slices as views and stacks its outputs on their own
// device, so it never waits for the GPU.
#include "ops/control/body.h"
#include "ops/movement/parts.h"

typedef struct {
  const ln_body *body;
  size_t carried, scanned;
  // Each is NULL for all zeros.
  const ln_tensor *input_axes, *input_directions, *output_axes, *output_directions;
} scan_params;

// Opset 8 has sequence_lens as its first input, and a batch axis before all others.
static bool is_batched(int opset) { return opset < 9; }

static const ln_tensor *read_list(ln_config *config, const char *name, size_t count) {
  const ln_tensor *list = ln_attr_ints(config, name);
  if (list && list->count < count) {
    ln_error_set(LN_INVALID_MODEL, "attribute '%s' has %zu values, expected %zu", name, list->count,
                 count);
  }
  return list;
}

static int64_t entry(const ln_tensor *list, size_t index) {
  return list ? ln_int_at(list, index) : 0;
}

static bool configure_scan(ln_config *config, void *params) {
  scan_params *scan = params;
  bool batched = is_batched(config->opset);
  size_t inputs = config->input_count - (batched && config->input_count);
  if (!ln_attr_require(config, "num_scan_inputs")) return false;
  scan->scanned = ln_attr_size(config, "num_scan_inputs", 1, 1, inputs);
  if (ln_failed()) return false;
  scan->carried = inputs - scan->scanned;
  size_t outputs = ln_max(config->output_count, scan->carried);
  ln_body *body = ln_read_body(config, "body", inputs, outputs);
  scan->body = batched ? body : ln_omit_unwanted(body, 0, 0, scan->carried);
  scan->input_directions =
      read_list(config, batched ? "directions" : "scan_input_directions", scan->scanned);
  if (!batched) {
    scan->input_axes = read_list(config, "scan_input_axes", scan->scanned);
    scan->output_axes = read_list(config, "scan_output_axes", outputs - scan->carried);
    scan->output_directions = read_list(config, "scan_output_directions", outputs - scan->carried);
  }
  return !ln_failed();
}

// One pass along the scanned axis: the whole of Scan, or one sample of opset 8's batch.
typedef struct {
  ln_tensor *const *inputs;
  size_t length;
} sweep;

// The length of the scanned axis, on which all scanned inputs must agree.
static bool measure(const scan_params *scan, sweep *pass) {
  for (size_t i = 0; i < scan->scanned; i++) {
    const ln_shape *shape = &pass->inputs[scan->carried + i]->shape;
    size_t axis;
    if (!ln_resolve_axis(entry(scan->input_axes, i), shape->rank, &axis)) return false;
    if (i && shape->dims[axis] != pass->length) {
      return ln_reject("scan inputs have lengths %zu and %zu", pass->length, shape->dims[axis]);
    }
    pass->length = shape->dims[axis];
  }
  return true;
}

static size_t position_of(const ln_tensor *directions, size_t index, size_t step, size_t length) {
  return entry(directions, index) ? length - 1 - step : step;
}

static bool enter_step(ln_call *call, const sweep *pass, size_t step) {
  const scan_params *scan = call->params;
  size_t count = scan->body->input_count;
  ln_tensor *arguments = ln_hold(call, ln_tensor_new(LN_SEQUENCE, LN_SHAPE(count)));
  if (!arguments) return false;
  for (size_t i = 0; i < count; i++) {
    ln_tensor *input = pass->inputs[i], **argument = &ln_tensor_items(arguments)[i];
    if (i < scan->carried) {
      *argument = step ? ln_take_result(call, i) : ln_tensor_retain(input);
    } else {
      size_t index = i - scan->carried, axis;
      if (!ln_resolve_axis(entry(scan->input_axes, index), input->shape.rank, &axis)) return false;
      size_t position = position_of(scan->input_directions, index, step, pass->length);
      *argument = ln_tensor_pick(input, axis, position);
    }
    if (ln_failed()) return false;
  }
  return ln_enter(call, scan->body, ln_tensor_retain(arguments));
}

// What the body gave last, or else a pattern of what it would give.
static ln_tensor *latest(const ln_call *call, size_t output, ln_tensor *pattern) {
  const scan_params *scan = call->params;
  return call->entries ? ln_tensor_items(call->results)[output]
                       : ln_body_output_pattern(pattern, scan->body, output);
}

static bool scan(ln_call *call) {
  const scan_params *scan = call->params;
  sweep pass = {call->in};
  ln_tensor **stacks = ln_state_items(call, call->output_count), pattern;
  if (!stacks || !measure(scan, &pass)) return false;
  call->passed_count = scan->body->output_count;
  size_t step = call->entries;
  for (size_t i = scan->carried; i < call->output_count && (step || !pass.length); i++) {
    if (!ln_wants(call, i)) continue;
    ln_tensor *item = latest(call, i, &pattern);
    size_t index = i - scan->carried, axis;
    if (!ln_resolve_axis(entry(scan->output_axes, index), item->shape.rank + 1, &axis))
      return false;
    if (!stacks[i])
      stacks[i] = ln_stack_new(step ? ln_device_of(item) : LN_CPU, item, axis, pass.length);
    if (!stacks[i]) return false;
    if (!step) continue;
    size_t position = position_of(scan->output_directions, index, step - 1, pass.length);
    size_t rank = stacks[i]->shape.rank - 1;
    if (!ln_expect_rank(item, "a scan output", rank, rank)) return false;
    if (!ln_tensor_place(stacks[i], axis, position, item)) return false;
  }
  if (step < pass.length) return enter_step(call, &pass, step);
  for (size_t i = 0; i < call->output_count; i++) {
    ln_tensor *output = i >= scan->carried ? stacks[i]
                        : step             ? ln_tensor_items(call->results)[i]
                                           : call->in[i];
    ln_output_share(call, i, output);
  }
  return true;
}

// ---- Opset 8

// Views of one sample of each input. The pass is as long as the padded axis.
static bool open_sample(ln_call *call, size_t sample, sweep *pass) {
  const scan_params *scan = call->params;
  ln_tensor **views = ln_scratch(call, scan->body->input_count, sizeof(ln_tensor *));
  if (!views) return false;
  for (size_t i = 0; i < scan->body->input_count; i++) {
    views[i] = ln_hold(call, ln_tensor_pick(call->in[1 + i], 0, sample));
    if (!views[i]) return false;
  }
  pass->inputs = views;
  return measure(scan, pass);
}

// A carried output starts as its input, and a scan output as zeros.
static ln_tensor *new_batched_output(ln_call *call, size_t output, size_t batch) {
  const scan_params *scan = call->params;
  ln_tensor pattern, *whole;
  if (output < scan->carried) {
    const ln_tensor *initial = call->in[1 + output];
    whole = ln_tensor_new(initial->type, &initial->shape);
    if (whole) ln_tensor_copy(whole, initial);
    return whole;
  }
  size_t longest = call->in[1 + scan->carried]->shape.dims[1];
  const ln_tensor *sample =
      ln_hold(call, ln_stack_new(LN_CPU, latest(call, output, &pattern), 0, longest));
  whole = sample ? ln_stack_new(LN_CPU, sample, 0, batch) : NULL;
  if (whole) ln_tensor_fill(whole, NULL);
  return whole;
}

static bool check_batch(const ln_call *call, size_t *batch) {
  const scan_params *scan = call->params;
  for (size_t i = 0; i < scan->body->input_count; i++) {
    const ln_tensor *input = call->in[1 + i];
    if (!ln_expect_rank(input, "an input", i < scan->carried ? 1 : 2, LN_MAX_RANK)) return false;
    if (i && input->shape.dims[0] != *batch) {
      return ln_reject("inputs have batches of %zu and %zu", *batch, input->shape.dims[0]);
    }
    *batch = input->shape.dims[0];
  }
  return ln_expect_count(call->in[0], "sequence_lens", *batch);
}

typedef struct {
  int64_t sample, step;
} batch_cursor;

static bool record_step(ln_call *call, ln_tensor **outputs, size_t batch, const batch_cursor *at) {
  const scan_params *scan = call->params;
  for (size_t i = 0; i < call->output_count; i++) {
    if (!outputs[i]) outputs[i] = new_batched_output(call, i, batch);
    ln_tensor *target = outputs[i];
    if (!target) return false;
    if (!call->entries) continue;
    size_t position = (size_t)at->sample;
    if (i >= scan->carried) {
      target = ln_hold(call, ln_tensor_pick(target, 0, position));
      position = (size_t)at->step - 1;
    }
    if (!target || !ln_tensor_place(target, 0, position, ln_tensor_items(call->results)[i])) {
      return false;
    }
  }
  return true;
}

static bool batched_scan(ln_call *call) {
  const scan_params *scan = call->params;
  size_t batch = 0;
  ln_tensor **outputs = ln_state_items(call, call->output_count + 1);
  if (!outputs || !check_batch(call, &batch)) return false;
  ln_tensor **cursor = &outputs[call->output_count];
  if (!*cursor) *cursor = ln_tensor_new(LN_INT64, LN_SHAPE(2));
  if (!*cursor) return false;
  batch_cursor *at = (*cursor)->data;
  if (!call->entries) *at = (batch_cursor){0};
  if (call->entries && !record_step(call, outputs, batch, at)) return false;
  size_t longest = call->in[1 + scan->carried]->shape.dims[1], length;
  for (; longest && at->sample < (int64_t)batch; at->sample++, at->step = 0) {
    if (!ln_read_length(call->in[0], (size_t)at->sample, longest, &length)) return false;
    if (at->step == (int64_t)length) continue;
    sweep pass;
    if (!open_sample(call, (size_t)at->sample, &pass)) return false;
    pass.length = length;
    return enter_step(call, &pass, (size_t)at->step++);
  }
  if (!call->entries && !record_step(call, outputs, batch, at)) return false;
  for (size_t i = 0; i < call->output_count; i++) ln_output_share(call, i, outputs[i]);
  return true;
}

// ---- SequenceMap

static bool configure_sequence_map(ln_config *config, void *body) {
  *(const ln_body **)body = ln_read_body(config, "body", config->input_count, config->output_count);
  return !ln_failed();
}

static bool sequence_map(ln_call *call) {
  size_t length = call->in[0]->count, step = call->entries;
  ln_tensor **outputs = ln_state_items(call, call->output_count);
  if (!outputs) return false;
  for (size_t i = 0; i < call->output_count; i++) {
    if (!step) outputs[i] = ln_tensor_new(LN_SEQUENCE, LN_SHAPE(length));
    if (!outputs[i]) return false;
    if (step) {
      // Sequences of sequences could nest without bound.
      ln_tensor *item = ln_tensor_items(outputs[i])[step - 1] = ln_take_result(call, i);
      if (!ln_expect_type(item, "an output of the body", LN_TENSORS)) return false;
    }
    if (step == length) ln_output_share(call, i, outputs[i]);
  }
  if (step == length) return true;
  ln_tensor *arguments = ln_hold(call, ln_tensor_new(LN_SEQUENCE, LN_SHAPE(call->input_count)));
  if (!arguments) return false;
  for (size_t i = 0; i < call->input_count; i++) {
    ln_tensor *input = call->in[i];
    if (input->type == LN_SEQUENCE) {
      if (!ln_expect_count(input, "a sequence", length)) return false;
      input = ln_tensor_items(input)[step];
    }
    ln_tensor_items(arguments)[i] = ln_tensor_retain(input);
  }
  return ln_enter(call, *(const ln_body **)call->params, ln_tensor_retain(arguments));
}

LN_FAMILY(scan,
          LN_OP(Scan, 8, 8, "|la+", batched_scan, .outputs = LN_ANY_NUMBER,
                LN_PARAMS(scan_params, configure_scan)),
          LN_OP(Scan, 9, LN_LATEST, "a+", scan, .flags = LN_ON_ANY_DEVICE,
                .as_found = LN_ALL_INPUTS, .outputs = LN_ANY_NUMBER,
                LN_PARAMS(scan_params, configure_scan)),
          LN_OP(SequenceMap, 17, LN_LATEST, "s|*+", sequence_map, .as_found = LN_ALL_INPUTS,
                .outputs = LN_ANY_NUMBER, LN_PARAMS(const ln_body *, configure_sequence_map)));
