// Finding an operator in the table.
#ifndef LN_OPS_REGISTRY_H
#define LN_OPS_REGISTRY_H

#include "ops/op.h"

// LN_DOMAIN_COUNT for a domain that has no operators here.
ln_domain ln_domain_named(const char *name);
const char *ln_domain_name(ln_domain domain);
// The newest opset of a domain whose operators are known.
int ln_domain_newest(ln_domain domain);

// NULL if no row serves that version.
const ln_op *ln_op_find(ln_domain domain, const char *name, int64_t opset);
// Every row in turn; NULL past the last.
const ln_op *ln_op_at(size_t index);

#endif
