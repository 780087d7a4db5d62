// Cast's conversion, for other operators that need it.
#ifndef LN_OPS_MOVEMENT_CAST_H
#define LN_OPS_MOVEMENT_CAST_H

#include "device/jobs/movement.h"
#include "ops/op.h"

// Like ln_as_type, but it keeps the order in memory, and reads and writes strings too.
ln_tensor *ln_cast(ln_call *call, ln_tensor *input, ln_type type, ln_convert_options options);

// The type to which a Cast with these params converts.
ln_type ln_cast_type(const void *params);

#endif
