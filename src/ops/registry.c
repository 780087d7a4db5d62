// The operator table. It joins the rows of every file in families.h, and finds an operator by a
// linear search on its domain, name and opset.
#include "ops/registry.h"

#include <string.h>

#define FAMILY(name) extern const ln_op_family ln_##name##_ops;
#include "ops/families.h"
#undef FAMILY

static const ln_op_family *const families[] = {
#define FAMILY(name) &ln_##name##_ops,
#include "ops/families.h"
#undef FAMILY
};

static const struct {
  const char *name;
  int newest;
} domains[LN_DOMAIN_COUNT] = {
    [LN_ONNX] = {"ai.onnx", 29},           [LN_ML] = {"ai.onnx.ml", 5},
    [LN_PREVIEW] = {"ai.onnx.preview", 1}, [LN_TRAINING] = {"ai.onnx.preview.training", 1},
    [LN_MICROSOFT] = {"com.microsoft", 1}, [LN_FUSED] = {"linnet", 1},
};

ln_domain ln_domain_named(const char *name) {
  if (!*name) return LN_ONNX;
  for (ln_domain domain = 0; domain < LN_FUSED; domain++) {
    if (!strcmp(name, domains[domain].name)) return domain;
  }
  return LN_DOMAIN_COUNT;
}

const char *ln_domain_name(ln_domain domain) { return domains[domain].name; }
int ln_domain_newest(ln_domain domain) { return domains[domain].newest; }

const ln_op *ln_op_find(ln_domain domain, const char *name, int64_t opset) {
  if (domain == LN_DOMAIN_COUNT || opset > domains[domain].newest) return NULL;
  for (size_t i = 0; i < LN_COUNT_OF(families); i++) {
    for (const ln_op *op = families[i]->rows, *end = op + families[i]->count; op < end; op++) {
      if (op->name[0] == name[0] && op->domain == domain && op->since <= opset &&
          opset <= op->until && !strcmp(op->name, name)) {
        return op->run ? op : NULL;
      }
    }
  }
  return NULL;
}

const ln_op *ln_op_at(size_t index) {
  for (size_t i = 0; i < LN_COUNT_OF(families); index -= families[i++]->count) {
    if (index < families[i]->count) return &families[i]->rows[index];
  }
  return NULL;
}
