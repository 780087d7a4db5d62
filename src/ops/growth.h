// Caches that grow in place. A tensor that the user will keep is given spare room along the axis on
// which it was joined. Appending to its newest view writes into that room and gives a longer view,
// so older views stay true. Appending to any other view copies.
#ifndef LN_OPS_GROWTH_H
#define LN_OPS_GROWTH_H

#include "ops/op.h"

// Both return a temporary on the call's device, perhaps strided, or NULL after a failure.

// `past`, followed along an axis by `added` rows that the caller must fill.
ln_tensor *ln_lengthen(ln_call *call, ln_tensor *past, size_t axis, size_t added);
// `past`, followed by parts that have its type, and its shape but for the axis.
ln_tensor *ln_append(ln_call *call, ln_tensor *past, ln_tensor *const *parts, size_t count,
                     size_t axis);

// Whether those would use spare room, or make some.
bool ln_is_growing(const ln_call *call, const ln_tensor *past);

#endif
