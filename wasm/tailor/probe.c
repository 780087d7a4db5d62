// Linked into the full engine with --wrap, this notes what loading a model takes: each operator
// that is looked up, each feature that a node may need, and each pass that changes a graph.
#include "core/table.h"
#include "core/text.h"
#include "ops/registry.h"
#include "passes/passes.h"
#include "passes/rewrite.h"

// A line for each use, so most come many times.
static ln_vector uses;

const char *js_uses(void);
__attribute__((export_name("uses"))) const char *js_uses(void) { return uses.items; }

// ---- Operators

__typeof__(ln_op_find) __real_ln_op_find, __wrap_ln_op_find;

const ln_op *__wrap_ln_op_find(ln_domain domain, const char *name, int64_t opset) {
  const ln_op *op = __real_ln_op_find(domain, name, opset);
  if (op) ln_text_append(&uses, "operator %s\n", op->name);
  return op;
}

// ---- Features, as LN_LINKED names them

// Strings can also come from the model's inputs, which choose.ts looks at.
static bool may_make_strings(const ln_node *node, const ln_config *config) {
  for (size_t i = 0; i < node->input_count; i++) {
    const ln_value *value = node->inputs[i].value;
    const ln_tensor *tensor = !value                  ? NULL
                              : value->default_tensor ? value->default_tensor
                                                      : value->tensor;
    if (tensor && tensor->type == LN_STRING) return true;
  }
  return node->op->domain == LN_ML ||
         (ln_node_is(node, LN_ID(CAST)) &&
          (node->opset < 6 || ln_attr_int(config, "to", 0) == LN_STRING));
}

static bool is_constant_two(const ln_value *value) {
  const ln_tensor *tensor = ln_constant_of(value);
  return tensor && !tensor->shape.rank && ln_type_in(tensor->type, LN_NUMBERS) &&
         ln_float_at(tensor, 0) == 2;
}

static void note_features(const ln_graph *graph) {
  LN_EACH_NODE (node, graph) {
    const ln_config config = {node->attributes, node->attribute_count};
    if (may_make_strings(node, &config)) ln_text_append(&uses, "feature text\n");
    if (ln_node_is(node, LN_ID(POW)) && !is_constant_two(ln_input(node, 1)))
      ln_text_append(&uses, "feature powers\n");
    if (ln_node_is(node, LN_ID(CONV) | LN_ID(FUSED_CONV))) {
      const ln_tensor *weights = ln_constant_of(ln_input(node, 1));
      const ln_tensor *kernel = ln_attr_ints(&config, "kernel_shape");
      size_t axes = weights ? weights->shape.rank - 2 : kernel ? kernel->count : 2;
      if (axes <= 2) ln_text_append(&uses, "feature planes\n");
      if (axes == 2) ln_text_append(&uses, "feature squares\n");
      if (ln_attr_int(&config, "group", 1) > 1) ln_text_append(&uses, "feature groups\n");
    }
    if (ln_attr_has(&config, "activations")) ln_text_append(&uses, "feature activations\n");
    LN_EACH_BODY (body, node) note_features(body);
  }
}

__typeof__(ln_optimize) __real_ln_optimize, __wrap_ln_optimize;

bool __wrap_ln_optimize(ln_model *model) {
  note_features(model->graph);
  return __real_ln_optimize(model);
}

// ---- Passes

static void mix(uint64_t *print, const void *bytes, size_t size) {
  if (bytes) *print = *print * 0x100000001B3 + ln_hash(bytes, size);
}

static void mix_value(uint64_t *print, const ln_value *value) { mix(print, value, sizeof *value); }

static uint64_t fingerprint(const ln_graph *graph) {
  uint64_t print = 0;
  for (size_t i = 0; i < graph->body.output_count; i++) mix_value(&print, graph->outputs[i].value);
  LN_EACH_NODE (node, graph) {
    mix(&print, node, offsetof(ln_node, mark));
    mix(&print, node->params, node->op->params_size);
    for (size_t i = 0; i < node->input_count; i++) mix_value(&print, node->inputs[i].value);
    for (size_t i = 0; i < node->output_count; i++) mix_value(&print, node->outputs[i]);
    LN_EACH_BODY (body, node) print = print * 0x100000001B3 + fingerprint(body);
  }
  return print;
}

static bool watch(const char *name, bool (*pass)(ln_graph *), ln_graph *graph) {
  uint64_t before = fingerprint(graph);
  if (!pass(graph)) return false;
  if (fingerprint(graph) != before) ln_text_append(&uses, "pass %s\n", name);
  return !ln_failed();
}

#define WATCH(pass)                                                                                \
  __typeof__(pass) __real_##pass, __wrap_##pass;                                                   \
  bool __wrap_##pass(ln_graph *graph) { return watch(#pass, __real_##pass, graph); }

// The build defines this as a WATCH for each pass in passes.h.
WATCH_PASSES
