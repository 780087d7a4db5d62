// The messages between engine.js and serve.c. All is made of 32-bit words and of counted bytes.
// A value is its type, its rank and its dims, then raw_data, or each string or item.
#ifndef TESTS_NATIVE_WIRE_H
#define TESTS_NATIVE_WIRE_H

#include <stdio.h>

#include "linnet.h"

// What is left of a message.
typedef struct {
  const uint8_t *at, *end;
} wire;

uint32_t wire_take_word(wire *from);
wire wire_take_bytes(wire *from);
// A new reference, whose strings last as long as the model's run. NULL leaves an error.
ln_tensor *wire_take_value(wire *from, ln_model *model);

void wire_put_word(FILE *to, size_t word);
void wire_put_bytes(FILE *to, const void *bytes, size_t size);
// False leaves an error.
bool wire_put_value(FILE *to, const ln_tensor *value);

#endif
