// The evaluator: executes the scheduled nodes one at a time, as a resumable state machine. Each
// graph holds its own frame, so a run can stop between any two nodes, and nested If, Loop and Scan
// bodies use none of the machine's stack.
#include <math.h>

#include "graph/model.h"
#include "ops/hosted.h"
#include "ops/invoke.h"

// Reading the clock is a call into JavaScript, so it is done only after about this many elements.
enum { WORK_BETWEEN_CLOCKS = 1 << 17, WORK_OF_A_NODE = 256 };

void ln_call_begin(ln_call *call, const ln_node *node, ln_tensor **slots) {
  ln_model *model = node->graph->model;
  *call = (ln_call){
      .out = slots,
      .in = slots + node->output_count,
      .input_count = node->input_count - node->operand_count,
      .output_count = node->output_count,
      .operand_count = node->operand_count,
      .params = node->params,
      .opset = node->opset,
      .variant = node->op->variant,
      .strings = &model->run.strings,
      .epilogue = node->epilogue,
      .wanted = node->wanted,
      .is_returned = node->is_returned,
      .is_kept = node->is_kept,
      .reserves_room = node->is_kept && model->run.reserves_room,
      .workspace.temporaries = &model->run.temporaries,
  };
}

static void release(ln_tensor **slot) {
  if (!*slot) return;
  ln_tensor_release(*slot);
  *slot = NULL;
}

void ln_call_end(ln_call *call) {
  if (!call->out) return;
  size_t count = call->output_count + call->input_count + call->operand_count;
  for (size_t i = 0; i < count; i++) release(&call->out[i]);
  release(&call->results);
  release(&call->state);
  release(&call->arguments);
  call->out = NULL;
}

// Reads a value, and takes over its reference at the last use. An output that was handed over early
// has no tensor left.
static bool take(const ln_use *use, ln_tensor **slot) {
  ln_value *value = use->value;
  if (value->tensor && !value->tensor->data &&
      !(use->node && use->node->op->flags & LN_READS_SHAPE_ONLY) &&
      !ln_copy_deferred_feeds(value->graph->model, value)) {
    return false;
  }
  *slot = use->last ? value->tensor : ln_tensor_retain(value->tensor);
  if (use->last) value->tensor = NULL;
  return true;
}

// Stores a node's output in its value, or releases it if nothing reads that value.
static void give(ln_value *value, ln_tensor **slot) {
  if (value->needed_in != value->graph->model->schedule_number) {
    release(slot);
    return;
  }
  value->tensor = *slot;
  *slot = NULL;
}

static bool begin_node(ln_graph *graph) {
  const ln_node *node = graph->current;
  ln_call *call = &graph->call;
  ln_call_begin(call, node, graph->slots);
  for (size_t i = 0; i < node->input_count; i++) {
    if (node->inputs[i].value && !take(&node->inputs[i], &call->in[i])) return false;
  }
  if (graph->model->device == LN_GPU) call->workspace.device = ln_place(node, call);
  return true;
}

static bool finish_node(ln_graph *graph, size_t *work) {
  const ln_node *node = graph->current;
  ln_call *call = &graph->call;
  // Inputs count too: a reduction does much work for a small output.
  for (size_t i = 0; i < node->input_count; i++) {
    if (call->in[i]) *work += ln_min(call->in[i]->count, WORK_BETWEEN_CLOCKS);
  }
  for (size_t i = 0; i < node->output_count; i++) {
    if (!node->wanted[i]) continue;
    if (!call->out[i]) return ln_reject("it gives no output %zu for these inputs", i);
    *work += ln_min(call->out[i]->count, WORK_BETWEEN_CLOCKS);
    give(node->outputs[i], &call->out[i]);
  }
  ln_call_end(call);
  for (ln_value *value = node->captured; value; value = value->next_captured)
    release(&value->tensor);
  graph->current = node->next_live;
  return true;
}

static void enter(ln_graph *graph, ln_tensor **arguments) {
  for (size_t i = 0; i < graph->body.input_count; i++) give(graph->inputs[i], &arguments[i]);
  graph->current = graph->first_live;
  graph->model->run.frame = graph;
}

static bool enter_body(ln_call *call) {
  ln_graph *body = (ln_graph *)call->next_body;
  ln_tensor *arguments = call->arguments;
  if (arguments->count != body->body.input_count) {
    return ln_reject("its subgraph has %zu inputs, expected %zu", body->body.input_count,
                     arguments->count);
  }
  // Arguments that nothing else holds are moved, so that the body can reuse their memory.
  if (!ln_tensor_is_unshared(arguments)) {
    ln_tensor *copy = ln_tensor_new(LN_SEQUENCE, &arguments->shape);
    if (!copy) return false;
    for (size_t i = 0; i < copy->count; i++) {
      ln_tensor *argument = ln_tensor_items(arguments)[i];
      if (argument) ln_tensor_items(copy)[i] = ln_tensor_retain(argument);
    }
    ln_tensor_release(arguments);
    call->arguments = copy;
  }
  release(&call->results);
  enter(body, ln_tensor_items(call->arguments));
  release(&call->arguments);
  call->next_body = NULL;
  call->entries++;
  return true;
}

// After an operator has returned: enters the body that it asks for, or else stores its outputs.
static bool conclude(ln_graph *graph, double start, size_t *work) {
  ln_model *model = graph->model;
  ln_call *call = &graph->call;
  if (model->run.profiling &&
      !ln_profile_record(model, graph->current, call, ln_host_now() - start))
    return false;
  return call->next_body ? enter_body(call) : finish_node(graph, work);
}

// Executes the current node, or continues it after one of its bodies, a download or a host call.
static bool step(ln_graph *graph, size_t *work) {
  ln_model *model = graph->model;
  ln_node *node = graph->current;
  ln_call *call = &graph->call;
  if (call->out && call->declined) return finish_node(graph, work);

  if (model->run.calling_host) {
    model->run.calling_host = false;
    return conclude(graph, model->run.host_call_start, work);
  }

  if (!call->out && !begin_node(graph)) return false;
  double start = model->run.profiling ? ln_host_now() : 0;
  if (model->device == LN_GPU) ln_tape_label(node);
  bool ready = ln_ready_inputs(node, call);
  if (ready && model->run.waiting) return true;
  if (!ready || !ln_invoke(node->op, call)) {
    if (call->workspace.device == LN_CPU || !ln_error_drop(LN_LEFT_TO_CPU)) return false;
    for (size_t i = 0; i < call->output_count; i++) release(&call->out[i]);
    call->workspace.device = LN_CPU;
    call->workspace.kernel = NULL;
    return true;
  }
  if (call->declined) {
    for (size_t i = 0; i < call->output_count; i++) release(&call->out[i]);
    enter(node->replaced, call->in);
    return true;
  }
  model->run.calling_host = node->op->domain == LN_HOSTED;
  model->run.host_call_start = start;
  return model->run.calling_host || conclude(graph, start, work);
}

// Hands a finished graph's outputs to the node that holds it, or to the embedder.
static bool leave(ln_graph *graph) {
  ln_model *model = graph->model;
  ln_graph *outer = graph->owner ? graph->owner->graph : NULL;
  bool declined = outer && outer->call.declined;
  ln_tensor **results;
  if (declined) {
    results = outer->call.out;
  } else {
    ln_tensor **sequence = outer ? &outer->call.results : &model->run.results;
    *sequence = ln_tensor_new(LN_SEQUENCE, LN_SHAPE(graph->body.output_count));
    if (!*sequence) return false;
    results = ln_tensor_items(*sequence);
  }
  for (size_t i = 0; i < graph->body.output_count; i++) {
    const ln_use *output = &graph->outputs[i];
    if (output->demanded_in == model->schedule_number && !take(output, &results[i])) return false;
  }
  model->run.frame = outer;
  return true;
}

// Other code may run now and change the deferred feeds, so they are copied in first.
static ln_step interrupt(ln_model *model, ln_step why) {
  return ln_copy_deferred_feeds(model, NULL) ? why : LN_STEP_FAILED;
}

ln_step ln_run_resume(ln_model *model, double milliseconds) {
  const void *culprit = NULL;
  if (model->run.waiting && !ln_tape_settle(&culprit)) {
    if (culprit) ln_node_blame(culprit);
    return LN_STEP_FAILED;
  }
  model->run.waiting = false;
  size_t work = 0;
  if (model->run.early_output) {
    release(&model->run.early_output->value->tensor);
    model->run.early_output = NULL;
    work = WORK_BETWEEN_CLOCKS; // there may be another
  } else {
    model->run.deadline = INFINITY;
  }
  for (; model->run.frame; work += WORK_OF_A_NODE) {
    ln_graph *graph = model->run.frame;
    if (work >= WORK_BETWEEN_CLOCKS) {
      work = 0;
      if (graph == model->graph && graph->current && model->device == LN_CPU) {
        if (!ln_find_early_output(model)) return LN_STEP_FAILED;
        if (model->run.early_output) return LN_STEP_EARLY_OUTPUT;
      }
      double now = milliseconds < INFINITY ? ln_host_now() : 0;
      if (model->run.deadline == INFINITY) model->run.deadline = now + milliseconds;
      if (now >= model->run.deadline) return interrupt(model, LN_STEP_PAUSED);
    }
    if (!(graph->current ? step(graph, &work) : leave(graph))) {
      if (graph->current) ln_node_blame(graph->current);
      return LN_STEP_FAILED;
    }
    if (model->run.calling_host) return interrupt(model, LN_STEP_HOST_CALL);
    if (model->device == LN_GPU) model->run.waiting |= ln_tape_is_full();
    if (model->run.waiting) return LN_STEP_GPU_WAIT;
  }
  if (!ln_ready_results(model)) return LN_STEP_FAILED;
  model->run.waiting |= model->device == LN_GPU && ln_tape_has_work();
  return model->run.waiting ? LN_STEP_GPU_WAIT : LN_STEP_DONE;
}

ln_host_call ln_run_host_call(const ln_model *model) {
  const ln_node *node = model->run.frame->current;
  const ln_call *call = &model->run.frame->call;
  return (ln_host_call){((const ln_hosted *)node->op)->key,
                        call->in,
                        call->input_count,
                        call->out,
                        call->output_count,
                        call->wanted,
                        node->attributes,
                        node->attribute_count};
}

void ln_run_blame(const ln_model *model) {
  ln_error_set(LN_RUN_FAILED, "%s", "");
  ln_node_blame(model->run.frame->current);
}

ln_string *ln_run_new_string(ln_model *model, size_t size) {
  return ln_string_new(&model->run.strings, NULL, size);
}

void ln_run_want(ln_model *model, size_t output) {
  model->graph->outputs[output].request = LN_WANTED;
}

void ln_run_want_early(ln_model *model, size_t output) {
  model->graph->outputs[output].request = LN_WANTED_EARLY;
}

void ln_run_keep(ln_model *model, size_t output, bool with_room) {
  model->graph->outputs[output].request = LN_KEPT;
  model->run.reserves_room = with_room;
}

bool ln_run_start(ln_model *model, bool profile) {
  ln_graph *graph = model->graph;
  if (!ln_schedule(model)) return false;
  for (size_t i = 0; i < graph->body.input_count; i++) {
    ln_value *input = graph->inputs[i];
    if (input->tensor || input->needed_in != model->schedule_number) continue;
    if (!input->default_tensor)
      return ln_fail(LN_INVALID_INPUT, "input '%s' is missing", input->name);
    input->tensor = ln_tensor_retain(input->default_tensor);
  }
  model->run.profiling = profile;
  model->run.frame = graph;
  graph->current = graph->first_live;
  return true;
}

bool ln_run_start_fetch(ln_model *model, ln_tensor *kept) {
  model->run.results = ln_tensor_new(LN_SEQUENCE, LN_SHAPE(1));
  if (model->run.results) ln_tensor_items(model->run.results)[0] = ln_tensor_retain(kept);
  return model->run.results;
}

size_t ln_run_early_output(const ln_model *model) {
  return (size_t)(model->run.early_output - model->graph->outputs);
}

ln_tensor *ln_run_output(const ln_model *model, size_t output) {
  if (model->run.early_output) return model->run.early_output->value->tensor;
  return ln_tensor_items(model->run.results)[output];
}

void ln_run_end(ln_model *model) {
  ln_graph *graph = model->graph;
  ln_run *run = &model->run;
  for (ln_value *value = run->frame ? model->values : NULL; value; value = value->next_in_model) {
    if (!value->is_constant) release(&value->tensor);
  }
  for (ln_graph *frame = run->frame; frame; frame = frame->owner ? frame->owner->graph : NULL) {
    ln_call_end(&frame->call);
  }
  for (size_t i = 0; i < graph->body.input_count; i++) release(&graph->inputs[i]->tensor);
  for (size_t i = 0; i < graph->body.output_count; i++) graph->outputs[i].request = LN_UNWANTED;
  release(&run->results);
  // An operator that was abandoned because a worker stalled has left these.
  ln_vector *held = &run->temporaries;
  while (held->count) ln_tensor_release(LN_ITEMS(held, ln_tensor *)[--held->count]);
  ln_arena_clear(&run->strings);
  if (run->profiling) ln_profile_clear(model);
  *run = (ln_run){.temporaries = *held}; // the empty list keeps its capacity
  if (model->device == LN_GPU) ln_tape_end_run();
}
