// The name and size of each element type, from one table.
#include "core/type.h"

#define TYPES(X)                                                                                   \
  X(UNDEFINED, "undefined", 1)                                                                     \
  X(FLOAT32, "float32", 4)                                                                         \
  X(UINT8, "uint8", 1)                                                                             \
  X(INT8, "int8", 1)                                                                               \
  X(UINT16, "uint16", 2)                                                                           \
  X(INT16, "int16", 2)                                                                             \
  X(INT32, "int32", 4)                                                                             \
  X(INT64, "int64", 8)                                                                             \
  X(STRING, "string", sizeof(ln_string *))                                                         \
  X(BOOL, "bool", 1)                                                                               \
  X(FLOAT16, "float16", 2)                                                                         \
  X(FLOAT64, "float64", 8)                                                                         \
  X(UINT32, "uint32", 4)                                                                           \
  X(UINT64, "uint64", 8)                                                                           \
  X(COMPLEX64, "complex64", 8)                                                                     \
  X(COMPLEX128, "complex128", 16)                                                                  \
  X(BFLOAT16, "bfloat16", 2)                                                                       \
  X(FLOAT8E4M3FN, "float8e4m3fn", 1)                                                               \
  X(FLOAT8E4M3FNUZ, "float8e4m3fnuz", 1)                                                           \
  X(FLOAT8E5M2, "float8e5m2", 1)                                                                   \
  X(FLOAT8E5M2FNUZ, "float8e5m2fnuz", 1)                                                           \
  X(UINT4, "uint4", 1)                                                                             \
  X(INT4, "int4", 1)                                                                               \
  X(FLOAT4E2M1, "float4e2m1", 1)                                                                   \
  X(FLOAT8E8M0, "float8e8m0", 1)                                                                   \
  X(UINT2, "uint2", 1)                                                                             \
  X(INT2, "int2", 1)                                                                               \
  X(FLOAT6E2M3, "float6e2m3", 1)                                                                   \
  X(FLOAT6E3M2, "float6e3m2", 1)                                                                   \
  X(SEQUENCE, "sequence", sizeof(ln_tensor *))                                                     \
  X(MAP, "map", sizeof(ln_tensor *))                                                               \
  X(NONE, "empty optional", sizeof(ln_tensor *))

#define SIZE_OF(type, name, size) [LN_##type] = (size),
#define NAME_OF(type, name, size) [LN_##type] = (name),

const uint8_t ln_type_sizes[LN_TYPE_COUNT] = {TYPES(SIZE_OF)};

const char *ln_type_name(ln_type type) {
  static const char *const names[LN_TYPE_COUNT] = {TYPES(NAME_OF)};
  return names[type];
}

size_t ln_type_bits(ln_type type) {
  if (ln_type_in(type, LN_TYPE(INT2) | LN_TYPE(UINT2))) return 2;
  if (ln_type_in(type, LN_TYPE(INT4) | LN_TYPE(UINT4) | LN_TYPE(FLOAT4E2M1))) return 4;
  return ln_type_in(type, LN_FLOAT6S) ? 6 : ln_type_size(type) * 8;
}
