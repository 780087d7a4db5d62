// The constants of math.h. They are defined apart from their uses, so that the compiler must load
// them.
#include "device/cpu/vector/math.h"

#define SPLAT(name, value) .name = {value, value, value, value},
const ln_vector_constants ln_k = {LN_VECTOR_CONSTANTS(SPLAT)};
