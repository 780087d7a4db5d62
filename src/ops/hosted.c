// Makes a row of the operator table for each operator that the user supplies in JavaScript. The row
// computes nothing: the evaluator pauses the run at such a node, and the embedder sets its outputs.
#include "ops/hosted.h"

#include <string.h>

// Being invoked is what gives the inputs their plain form. The evaluator does the rest.
static bool leave_to_embedder(ln_call *call) {
  ln_name_kernel(call, "javascript");
  return true;
}

static bool refuse_graphs(ln_config *config, void *params) {
  (void)params;
  for (size_t i = 0; i < config->attribute_count; i++) {
    const ln_attribute *attribute = &config->attributes[i];
    if (attribute->value) continue;
    return ln_fail(LN_UNSUPPORTED, "attribute '%s' is a graph, which a function cannot be given",
                   attribute->name);
  }
  return true;
}

bool ln_hosted_add(ln_hosted **list, ln_arena *arena, const char *key) {
  ln_hosted *added = ln_arena_alloc(arena, 1, sizeof *added);
  if (!added || !(key = ln_arena_copy_text(arena, key))) return false;
  // Nothing is known of the function, so it is never folded or merged.
  *added = (ln_hosted){.op = LN_ROW(, 1, LN_LATEST, "|*+", leave_to_embedder, .domain = LN_HOSTED,
                                    .outputs = LN_ANY_NUMBER, .flags = LN_STATEFUL,
                                    .configure = refuse_graphs),
                       .key = key,
                       .next = *list};
  *list = added;
  return true;
}

const ln_op *ln_hosted_find(ln_hosted *list, const char *domain, const char *name) {
  // Either part may hold a colon, so only a node can tell where the name begins.
  size_t colon = strlen(domain);
  for (; list; list = list->next) {
    const char *key = list->key;
    if (strncmp(key, domain, colon) != 0 || key[colon] != ':' || strcmp(key + colon + 1, name) != 0)
      continue;
    list->op.name = key + colon + 1;
    return &list->op;
  }
  return NULL;
}
