// A parsed model that can be changed in place, and the random choices for doing so.
#ifndef TESTS_FUZZ_TREE_H
#define TESTS_FUZZ_TREE_H

#include <stdbool.h>

#include "onnx-ml.pb-c.h"

// Forgets every tree, and seeds the choices.
void tree_begin(unsigned seed);
// Zeroed memory that lasts until the next tree_begin.
void *tree_alloc(size_t size);
// NULL if the bytes are no model with a graph.
Onnx__ModelProto *tree_parse(const uint8_t *bytes, size_t size);
// Returns the size written, or 0 if the model does not fit.
size_t tree_write(const Onnx__ModelProto *model, uint8_t *bytes, size_t capacity);

typedef struct {
  ProtobufCMessage **items;
  size_t count;
} message_list;

// Every message of a kind within `root`; of any kind if that is NULL.
message_list tree_find(void *root, const ProtobufCMessageDescriptor *kind);
// One of those, or NULL.
void *tree_pick(void *root, const ProtobufCMessageDescriptor *kind);

// A new array that holds the items of two.
void *tree_join(const void *first, size_t first_size, const void *second, size_t second_size);

// In [0, bound), or 0.
size_t random_below(size_t bound);
// Mostly small, else near a power of two at which some arithmetic overflows.
int64_t random_integer(void);
double random_float(void);

#endif
