#ifndef LN_PASSES_PASSES_H
#define LN_PASSES_PASSES_H

#include "graph/model.h"

bool ln_optimize(ln_model *model);

#endif
