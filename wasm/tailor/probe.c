// Linked into the full engine with --wrap, this notes what loading a model takes: each operator
// that is looked up, and each pass that changes a graph.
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
