#include "passes/passes.h"

bool ln_optimize(ln_model *model) { return model; }
