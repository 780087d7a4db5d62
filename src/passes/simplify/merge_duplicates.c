// Common subexpression elimination. Exporters repeat the arithmetic on shapes for every use of it.
//
//   a = Shape(x), b = Shape(x)  ->  a = Shape(x), and the readers of b read a
//
// Each node's operator, inputs and attributes are serialised into a key for a hash table. Small
// constants are compared by value, and all other inputs by identity.
#include <string.h>

#include "core/table.h"
#include "passes/passes.h"
#include "passes/rewrite.h"

enum { LONGEST_KEY = 512, SMALL_CONSTANT = 64 };

// Two nodes have the same key only if they compute the same. A node whose key overflows is kept.
typedef struct {
  size_t size;
  char bytes[LONGEST_KEY];
} node_key;

static void append(node_key *key, const void *bytes, size_t size) {
  size_t end = ln_size_add(key->size, size);
  if (end <= LONGEST_KEY) memcpy(key->bytes + key->size, bytes, size);
  key->size = end;
}

static void append_number(node_key *key, uintptr_t number) { append(key, &number, sizeof number); }

static void append_tensor(node_key *key, const ln_tensor *tensor) {
  append_number(key, tensor->type);
  append_number(key, tensor->stands_for);
  append(key, &tensor->shape, (1 + tensor->shape.rank) * sizeof(size_t));
  if (tensor->type != LN_STRING) append(key, tensor->data, ln_tensor_bytes(tensor));
  for (size_t i = 0; tensor->type == LN_STRING && i < ln_min(tensor->count, LONGEST_KEY); i++) {
    const ln_string *string = ((ln_string **)tensor->data)[i];
    append_number(key, ln_string_size(string));
    append(key, ln_string_text(string), ln_string_size(string));
  }
}

static bool make_key(const ln_node *node, node_key *key) {
  key->size = 0;
  const uintptr_t head[] = {(uintptr_t)node->op, (uintptr_t)node->opset, node->input_count,
                            node->output_count};
  append(key, head, sizeof head);
  for (size_t i = 0; i < node->input_count; i++) {
    const ln_tensor *constant = ln_constant_of(ln_input(node, i));
    if (constant && ln_tensor_bytes(constant) <= SMALL_CONSTANT) {
      append_tensor(key, constant); // starts with its type, which cannot pass for an address
    } else {
      append_number(key, (uintptr_t)ln_input(node, i));
    }
  }
  for (size_t i = 0; i < node->attribute_count; i++) {
    const ln_attribute *attribute = &node->attributes[i];
    if (!attribute->value) return false;
    append(key, attribute->name, strlen(attribute->name) + 1);
    append_tensor(key, attribute->value);
  }
  return key->size <= LONGEST_KEY && !(node->op->flags & LN_STATEFUL);
}

static bool merge(ln_node *node, ln_table *seen, ln_arena *keys) {
  node_key key;
  if (!make_key(node, &key)) return true;
  const ln_node *first = ln_table_get(seen, key.bytes, key.size);
  if (first) {
    for (size_t i = 0; i < node->output_count; i++)
      ln_value_replace_uses(node->outputs[i], first->outputs[i]);
    ln_node_remove(node);
    return true;
  }
  void *stored_key = ln_arena_alloc(keys, key.size, 1);
  void **slot =
      stored_key ? ln_table_slot(seen, memcpy(stored_key, key.bytes, key.size), key.size) : NULL;
  if (slot) *slot = node;
  return slot;
}

bool ln_merge_duplicates(ln_graph *graph) {
  ln_table seen = {0};
  ln_arena keys = {0};
  LN_EACH_NODE (node, graph) {
    if (!merge(node, &seen, &keys)) break;
  }
  ln_table_clear(&seen);
  ln_arena_clear(&keys);
  return !ln_failed();
}
