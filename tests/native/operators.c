// Prints the rows of the operator table that a model can name, as one line of JSON each.
#include <stdio.h>

#include "ops/registry.h"

// Either form of a signature, as a short one.
static void spell(const char *signature, char *to) {
  for (bool optional = false; *signature; signature++) {
    if (*signature & LN_OPTIONAL_BIT && !optional) *to++ = '|';
    optional = *signature & LN_OPTIONAL_BIT;
    *to++ = (char)(*signature & ~LN_OPTIONAL_BIT);
  }
  *to = '\0';
}

int main(void) {
  const ln_op *op;
  for (size_t i = 0; (op = ln_op_at(i)); i++) {
    if (op->domain == LN_FUSED || !op->run) continue;
    char inputs[64];
    spell(op->inputs, inputs);
    printf("{\"domain\": \"%s\", \"name\": \"%s\", \"since\": %d, \"until\": %d, \"newest\": %d, "
           "\"inputs\": \"%s\", \"outputs\": %d, \"T\": %u, \"U\": %u, \"onGpu\": %s}\n",
           ln_domain_name(op->domain), op->name, op->since, op->until, ln_domain_newest(op->domain),
           inputs, op->outputs ? op->outputs : 1, op->types, op->second_types,
           op->flags & LN_ON_ANY_DEVICE ? "true" : "false");
  }
}
