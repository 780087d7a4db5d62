// Element types, and sets of them.
#ifndef LN_CORE_TYPE_H
#define LN_CORE_TYPE_H

#include "linnet.h"

typedef uint32_t ln_types;
_Static_assert(LN_TYPE_COUNT <= 8 * sizeof(ln_types), "a set has one bit for each type");

#define LN_TYPE(name) ((ln_types)1 << LN_##name)
#define LN_HALF_FLOATS (LN_TYPE(FLOAT16) | LN_TYPE(BFLOAT16))
#define LN_FLOATS (LN_HALF_FLOATS | LN_TYPE(FLOAT32) | LN_TYPE(FLOAT64))
#define LN_FLOAT8S                                                                                 \
  (LN_TYPE(FLOAT8E4M3FN) | LN_TYPE(FLOAT8E4M3FNUZ) | LN_TYPE(FLOAT8E5M2) | LN_TYPE(FLOAT8E5M2FNUZ))
#define LN_FLOAT6S (LN_TYPE(FLOAT6E2M3) | LN_TYPE(FLOAT6E3M2))
#define LN_MINIFLOATS (LN_FLOAT8S | LN_FLOAT6S | LN_TYPE(FLOAT4E2M1) | LN_TYPE(FLOAT8E8M0))
#define LN_BYTES (LN_TYPE(INT8) | LN_TYPE(UINT8))
#define LN_INDICES (LN_TYPE(INT32) | LN_TYPE(INT64))
#define LN_SIGNED (LN_TYPE(INT8) | LN_TYPE(INT16) | LN_INDICES)
#define LN_UNSIGNED (LN_TYPE(UINT8) | LN_TYPE(UINT16) | LN_TYPE(UINT32) | LN_TYPE(UINT64))
#define LN_INTEGERS (LN_SIGNED | LN_UNSIGNED)
#define LN_SUBBYTE_INTEGERS (LN_TYPE(INT4) | LN_TYPE(UINT4) | LN_TYPE(INT2) | LN_TYPE(UINT2))
#define LN_NUMBERS (LN_FLOATS | LN_INTEGERS)
#define LN_COMPLEX (LN_TYPE(COMPLEX64) | LN_TYPE(COMPLEX128))
#define LN_TENSORS (LN_TYPE(SEQUENCE) - LN_TYPE(FLOAT32))
#define LN_CONTAINERS (LN_TYPE(SEQUENCE) | LN_TYPE(MAP) | LN_TYPE(NONE))
// What ln_convert reads and writes.
#define LN_CONVERTIBLE (LN_TENSORS & ~(LN_COMPLEX | LN_TYPE(STRING)))

static inline bool ln_type_in(ln_type type, ln_types set) { return (set >> type) & 1; }

extern const uint8_t ln_type_sizes[LN_TYPE_COUNT];

// Bytes of one element in memory. One of under 8 bits takes a byte, which a signed integer fills.
static inline size_t ln_type_size(ln_type type) { return ln_type_sizes[type]; }
// Bits of one element in ONNX's raw_data.
size_t ln_type_bits(ln_type type);
const char *ln_type_name(ln_type type);

#endif
