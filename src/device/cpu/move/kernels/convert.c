// Converts arrays between element types. Common pairs of types have vector loops. Any other pair
// passes through float64 or int64, 64 elements at a time, so each type needs only one reader and
// one writer. Floats of 16 bits and fewer share one encoder, driven by a table of their formats.
#include "device/cpu/move/kernels/convert.h"

#include <assert.h>

#include "core/memory.h"
#include "device/cpu/vector/simd.h"

#define COLD __attribute__((minsize, noinline))

// ---- Floats of 16 bits and fewer

typedef struct {
  uint8_t mantissa_bits, bias;
  uint16_t sign, largest, beyond, nan; // `beyond` is what a value above the largest becomes
} small_float;

static const small_float *small_float_of(ln_type type) {
  static const small_float formats[] = {
      // mantissa_bits, bias, sign, largest, beyond, nan
      {7, 127, 0x8000, 0x7f7f, 0x7f80, 0x7fc0}, // bfloat16
      {3, 7, 0x80, 0x7e, 0x7f, 0x7f},           // float8e4m3fn
      {3, 8, 0x80, 0x7f, 0x80, 0x80},           // float8e4m3fnuz
      {2, 15, 0x80, 0x7b, 0x7c, 0x7e},          // float8e5m2
      {2, 16, 0x80, 0x7f, 0x80, 0x80},          // float8e5m2fnuz
      {10, 15, 0x8000, 0x7bff, 0x7c00, 0x7e00}, // float16
      {1, 1, 0x8, 0x7, 0x7, 0x8},               // float4e2m1, where NaN becomes -0 as in ml_dtypes
      {3, 1, 0x20, 0x1f, 0x1f, 0x20},           // float6e2m3, likewise
      {2, 3, 0x20, 0x1f, 0x1f, 0x20},           // float6e3m2, likewise
  };
  if (ln_type_in(type, LN_FLOAT6S)) return &formats[7 + type - LN_FLOAT6E2M3];
  return &formats[type == LN_FLOAT16 ? 5 : type == LN_FLOAT4E2M1 ? 6 : type - LN_BFLOAT16];
}

// The "fnuz" formats spend the bits of -0 on NaN.
static bool lacks_negative_zero(const small_float *format) {
  return format->beyond == format->sign;
}

static double power_of_two(int exponent) {
  uint64_t bits = (uint64_t)(exponent + 1023) << 52;
  double value;
  memcpy(&value, &bits, sizeof value);
  return value;
}

static int exponent_of(double value) {
  uint64_t bits;
  memcpy(&bits, &value, sizeof bits);
  return (int)(bits >> 52 & 0x7ff) - 1023;
}

static double decode_small(const small_float *format, unsigned encoded) {
  if (encoded == format->sign && lacks_negative_zero(format)) return NAN;
  unsigned magnitude = encoded & (format->sign - 1U);
  double value;
  if (magnitude > format->largest) {
    value = magnitude == format->beyond && magnitude != format->nan ? INFINITY : NAN;
  } else {
    unsigned exponent = magnitude >> format->mantissa_bits;
    unsigned steps = exponent ? exponent - 1 : 0; // subnormals share the first normal exponent
    value = (magnitude - (steps << format->mantissa_bits)) *
            power_of_two((int)steps + 1 - format->bias - format->mantissa_bits);
  }
  return encoded & format->sign ? -value : value;
}

static unsigned encode_small(const small_float *format, double value, bool saturate) {
  unsigned sign = signbit(value) ? format->sign : 0;
  if (isnan(value)) return format->nan | sign;
  double magnitude = fabs(value) < 0x1p200 ? fabs(value) : 0x1p200;
  int lowest = 1 - format->bias, exponent = exponent_of(magnitude);
  if (exponent < lowest) exponent = lowest;
  // A mantissa that rounds up to the next power of two carries into the exponent by itself.
  unsigned encoded = ((unsigned)(exponent - lowest) << format->mantissa_bits) +
                     (unsigned)rint(magnitude * power_of_two(format->mantissa_bits - exponent));
  if (encoded > format->largest) encoded = saturate ? format->largest : format->beyond;
  return !encoded && lacks_negative_zero(format) ? 0 : encoded | sign;
}

static unsigned encode_e8m0(double value, ln_convert_options options) {
  value = fabs(value);
  if (isnan(value)) return 0xff;
  if (value > 0x1p127) return options.overflow ? 0xff : 0xfe;
  if (value < 0x1p-127) return options.overflow ? 0xff : 0;
  int exponent = exponent_of(value);
  double fraction = value * power_of_two(-exponent);
  bool up = options.round_mode == LN_ROUND_UP
                ? fraction > 1
                : options.round_mode == LN_ROUND_NEAREST && fraction >= 1.5;
  return (unsigned)(exponent + 127 + up);
}

// ---- Any pair, through blocks

enum { BLOCK = 64 };

#define EACH(statement)                                                                            \
  for (size_t i = 0; i < count; i++) statement;                                                    \
  return

// Reads integers by value, and small floats as their bits.
COLD static void read_words(int64_t *words, const void *from, ln_type type, size_t count) {
  if (type == LN_INT32) {
    EACH(words[i] = ((const int32_t *)from)[i]);
  }
  if (type == LN_INT16) {
    EACH(words[i] = ((const int16_t *)from)[i]);
  }
  if (ln_type_in(type, LN_TYPE(INT8) | LN_TYPE(INT4) | LN_TYPE(INT2))) {
    EACH(words[i] = (int64_t)((const int8_t *)from)[i]);
  }
  switch (ln_type_size(type)) {
    case 1: EACH(words[i] = ((const uint8_t *)from)[i]);
    case 2: EACH(words[i] = ((const uint16_t *)from)[i]);
    case 4: EACH(words[i] = ((const uint32_t *)from)[i]);
    default: EACH(words[i] = ((const int64_t *)from)[i]);
  }
}

COLD static void write_words(void *to, ln_type type, const int64_t *words, size_t count) {
  if (type == LN_BOOL) {
    EACH(((uint8_t *)to)[i] = words[i] != 0);
  }
  if (ln_type_in(type, LN_SUBBYTE_INTEGERS)) {
    int64_t mask = (1 << ln_type_bits(type)) - 1;
    int64_t sign = type == LN_INT4 || type == LN_INT2 ? (mask + 1) / 2 : 0;
    EACH(((uint8_t *)to)[i] = (uint8_t)(((words[i] & mask) ^ sign) - sign));
  }
  switch (ln_type_size(type)) {
    case 1: EACH(((uint8_t *)to)[i] = (uint8_t)words[i]);
    case 2: EACH(((uint16_t *)to)[i] = (uint16_t)words[i]);
    case 4: EACH(((uint32_t *)to)[i] = (uint32_t)words[i]);
    default: EACH(((int64_t *)to)[i] = words[i]);
  }
}

// Keeps one sticky bit for all that a double drops, so that a second rounding is still correct.
static double sticky_double(uint64_t value) {
  if (value >> 53) value = (value | ((value & 0x7ff) + 0x7ff)) & ~(uint64_t)0x7ff;
  return (double)value;
}

COLD static void words_to_reals(double *reals, const int64_t *words, ln_type type, bool is_final,
                                size_t count) {
  if (type == LN_FLOAT8E8M0) {
    EACH(reals[i] = words[i] == 0xff ? NAN : power_of_two((int)words[i] - 127));
  }
  if (ln_type_in(type, LN_HALF_FLOATS | LN_MINIFLOATS)) {
    const small_float *format = small_float_of(type);
    EACH(reals[i] = decode_small(format, (unsigned)words[i]));
  }
  if (type == LN_UINT64) {
    EACH(reals[i] = is_final ? (double)(uint64_t)words[i] : sticky_double((uint64_t)words[i]));
  }
  if (type != LN_INT64 || is_final) {
    EACH(reals[i] = (double)words[i]);
  }
  EACH(reals[i] =
           words[i] < 0 ? -sticky_double(-(uint64_t)words[i]) : sticky_double((uint64_t)words[i]));
}

static int64_t truncate_within(double value, int64_t highest) {
  if (isnan(value)) return 0;
  if (value >= (double)highest) return highest;
  return value <= (double)(-highest - 1) ? -highest - 1 : (int64_t)value;
}

COLD static void reals_to_words(int64_t *words, ln_type type, const double *reals, size_t count,
                                ln_convert_options options) {
  if (type == LN_BOOL) {
    EACH(words[i] = reals[i] != 0);
  }
  if (type == LN_FLOAT8E8M0) {
    EACH(words[i] = encode_e8m0(reals[i], options));
  }
  if (ln_type_in(type, LN_HALF_FLOATS | LN_MINIFLOATS)) {
    const small_float *format = small_float_of(type);
    bool saturate = !options.overflow && !ln_type_in(type, LN_HALF_FLOATS);
    EACH(words[i] = encode_small(format, reals[i], saturate));
  }
  if (type == LN_UINT64) {
    EACH(words[i] = reals[i] >= 0x1p64 ? -1 : reals[i] > 0 ? (int64_t)(uint64_t)reals[i] : 0);
  }
  if (type == LN_UINT32) {
    EACH(words[i] = reals[i] > 0 ? truncate_within(reals[i], UINT32_MAX) : 0);
  }
  int64_t highest = type == LN_INT64 ? INT64_MAX : INT32_MAX;
  bool rounds = ln_type_in(type, LN_SUBBYTE_INTEGERS);
  EACH(words[i] = truncate_within(rounds ? rint(reals[i]) : reals[i], highest));
}

COLD static void convert_block(void *to, ln_type to_type, const void *from, ln_type from_type,
                               size_t count, ln_convert_options options) {
  int64_t words[BLOCK];
  double block[BLOCK];
  const double *reals = block;
  if (from_type == LN_FLOAT64) {
    reals = from;
  } else if (from_type == LN_FLOAT32) {
    for (size_t i = 0; i < count; i++) block[i] = ((const float *)from)[i];
  } else {
    read_words(words, from, from_type, count);
    if (!ln_type_in(from_type, LN_FLOATS | LN_MINIFLOATS) &&
        !ln_type_in(to_type, LN_FLOATS | LN_MINIFLOATS)) {
      write_words(to, to_type, words, count);
      return;
    }
    words_to_reals(block, words, from_type, to_type == LN_FLOAT64, count);
  }
  if (to_type == LN_FLOAT64) {
    EACH(((double *)to)[i] = reals[i]);
  }
  if (to_type == LN_FLOAT32) {
    EACH(((float *)to)[i] = (float)reals[i]);
  }
  reals_to_words(words, to_type, reals, count, options);
  write_words(to, to_type, words, count);
}

// ---- Common pairs, four elements at a time

typedef uint16_t u16x4 __attribute__((vector_size(8)));
typedef uint8_t u8x4 __attribute__((vector_size(4)));
typedef int8_t i8x4 __attribute__((vector_size(4)));
typedef int64_t i64x4 __attribute__((vector_size(32)));
typedef double f64x4 __attribute__((vector_size(32)));

// A float16 KV cache or state passes through the next two at each step, eight elements at a time.
// Their constants are volatile, or V8 would rebuild the vectors inside the loop.

// With 224 added to its exponent, an infinity or NaN is one in float32 too, and a product with
// 2^-112 brings the other numbers back. That reads a subnormal f * 2^-14 as (1 + f) * 2^-15. So
// twice that less 2^-14 is right for a subnormal, and too large for any other number.
static LN_NOINLINE void widen_float16(float *to, const uint16_t *from, size_t octets) {
  static const volatile int16_t unsigned_bits = 0x7fff, exponent_bias = 224 << 7;
  static const volatile float numbers[] = {0x1p-112F, 2, -0x1p-14F};
  const u16x8 mask = (u16x8)i16x8_splat(unsigned_bits), bias = (u16x8)i16x8_splat(exponent_bias);
  const f32x4 scale = f32x4_splat(numbers[0]), two = f32x4_splat(numbers[1]);
  const f32x4 offset = f32x4_splat(numbers[2]);
  for (; octets; octets--, from += 8, to += 8) {
    const u16x8 bits = (u16x8)u8x16_load(from), magnitude = bits & mask, zeros = {0};
    const u16x8 high = (magnitude >> 3) + bias, low = bits << 13, sign = bits ^ magnitude;
    const f32x4 raised[] = {(f32x4)LN_SHUFFLE(low, high, 0, 8, 1, 9, 2, 10, 3, 11),
                            (f32x4)LN_SHUFFLE(low, high, 4, 12, 5, 13, 6, 14, 7, 15)};
    const u32x4 signs[] = {(u32x4)LN_SHUFFLE(zeros, sign, 0, 8, 1, 9, 2, 10, 3, 11),
                           (u32x4)LN_SHUFFLE(zeros, sign, 4, 12, 5, 13, 6, 14, 7, 15)};
    f32x4 values[2];
    LN_EACH (v, 2) {
      const f32x4 normal = raised[v] * scale;
      values[v] = (f32x4)((u32x4)f32x4_min(normal, f32x4_madd(normal, two, offset)) | signs[v]);
    }
    f32x4_store_pair(to, values[0], values[1]);
  }
}

// Adding a power of two 13 binades up makes the processor round away the surplus bits. A NaN
// saturates on its way to 16 bits, and is then cut down to the usual one.
static LN_NOINLINE void narrow_to_float16(uint16_t *to, const float *from, size_t octets) {
  static const volatile int32_t words[] = {0x7f800000, 13 << 23, 126 << 23, 0x7e007e00, 0x7fff7fff};
  static const volatile float numbers[] = {0x1p16F, 0x1p-14F};
  const u32x4 exponent = (u32x4)i32x4_splat(words[0]), raise = (u32x4)i32x4_splat(words[1]);
  const u32x4 lower = (u32x4)i32x4_splat(words[2]);
  const i16x8 nan = (i16x8)i32x4_splat(words[3]), unsigned_bits = (i16x8)i32x4_splat(words[4]);
  const f32x4 beyond = f32x4_splat(numbers[0]), least_normal = f32x4_splat(numbers[1]);
  for (; octets; octets--, from += 8, to += 8) {
    f32x4 values[2];
    i32x4 encoded[2];
    f32x4_load_pair(from, values);
    LN_EACH (v, 2) {
      const f32x4 magnitude = f32x4_min(f32x4_abs(values[v]), beyond);
      const u32x4 rounder = ((u32x4)f32x4_max(least_normal, magnitude) & exponent) + raise;
      const u32x4 steps = (u32x4)(magnitude + (f32x4)rounder) - rounder;
      encoded[v] = (i32x4)(steps + ((rounder - lower) >> 13));
    }
    const u16x8 sizes =
        __builtin_elementwise_min((u16x8)i16x8_narrow(encoded[0], encoded[1]), (u16x8)nan);
    const i16x8 signs = i16x8_narrow((i32x4)values[0], (i32x4)values[1]) & ~unsigned_bits;
    i16x8_store((int16_t *)to, (i16x8)sizes | signs);
  }
}

LN_INLINE i32x4 to_int32(f32x4 value) {
  LN_LANEWISE(i32x4, 4, wasm_i32x4_trunc_sat_f32x4((v128_t)value),
              ln_saturate(value[i], INT32_MIN, INT32_MAX));
}

static void to_int64(int64_t *to, const float *from, size_t count) {
  LN_SCALAR for (size_t i = 0; i < count; i++) to[i] =
      fabsf(from[i]) < 0x1p63F ? (int64_t)from[i] : truncate_within(from[i], INT64_MAX);
}

#define PAIR(from_name, to_name) (LN_##from_name * 32 + LN_##to_name)
#define QUADS(from_vector, expression)                                                             \
  _Pragma("clang loop unroll(disable)") for (size_t i = 0; i < quads; i++) {                       \
    from_vector x;                                                                                 \
    __builtin_memcpy(&x, (const char *)from + i * sizeof x, sizeof x);                             \
    __auto_type y = (expression);                                                                  \
    __builtin_memcpy((char *)to + i * sizeof y, &y, sizeof y);                                     \
  }                                                                                                \
  return true

// `quads` is even.
LN_NOINLINE static bool convert_quads(void *to, const void *from, unsigned pair, size_t quads) {
  switch (pair) {
    case PAIR(FLOAT16, FLOAT32): widen_float16(to, from, quads / 2); return true;
    case PAIR(BFLOAT16, FLOAT32): QUADS(u16x4, __builtin_convertvector(x, u32x4) << 16);
    case PAIR(INT32, FLOAT32): QUADS(i32x4, f32x4_from_i32(x));
    case PAIR(INT8, FLOAT32): QUADS(i8x4, f32x4_from_i32(__builtin_convertvector(x, i32x4)));
    case PAIR(BOOL, FLOAT32):
    case PAIR(UINT8, FLOAT32): QUADS(u8x4, f32x4_from_i32(__builtin_convertvector(x, i32x4)));
    case PAIR(FLOAT32, FLOAT16): narrow_to_float16(to, from, quads / 2); return true;
    case PAIR(FLOAT32, INT32): QUADS(f32x4, to_int32(x));
    case PAIR(FLOAT32, INT64): to_int64(to, from, 4 * quads); return true;
    case PAIR(FLOAT32, INT8):
    case PAIR(FLOAT32, UINT8): QUADS(f32x4, __builtin_convertvector(to_int32(x), u8x4));
    case PAIR(FLOAT32, BOOL): QUADS(f32x4, __builtin_convertvector((x != 0) & 1, u8x4));
    case PAIR(FLOAT32, FLOAT64): QUADS(f32x4, __builtin_convertvector(x, f64x4));
    case PAIR(FLOAT64, FLOAT32): QUADS(f64x4, __builtin_convertvector(x, f32x4));
    case PAIR(INT64, FLOAT32): QUADS(i64x4, __builtin_convertvector(x, f32x4));
    case PAIR(INT64, INT32): QUADS(i64x4, __builtin_convertvector(x, i32x4));
    case PAIR(INT32, INT64): QUADS(i32x4, __builtin_convertvector(x, i64x4));
    case PAIR(BOOL, INT32):
    case PAIR(UINT8, INT32): QUADS(u8x4, __builtin_convertvector(x, i32x4));
    default: return false;
  }
}

void ln_convert_with(void *to, ln_type to_type, const void *from, ln_type from_type, size_t count,
                     ln_convert_options options) {
  assert(to_type == from_type ||
         (ln_type_in(to_type, LN_CONVERTIBLE) && ln_type_in(from_type, LN_CONVERTIBLE)));
  size_t to_size = ln_type_size(to_type), from_size = ln_type_size(from_type), done = 0;
  if (to_type == from_type) {
    if (count) memcpy(to, from, count * to_size);
    return;
  }
  if (count >= 8 && convert_quads(to, from, from_type * 32 + to_type, count / 8 * 2)) {
    done = count / 8 * 8;
  }
  for (; done < count; done += BLOCK) {
    convert_block((char *)to + done * to_size, to_type, (const char *)from + done * from_size,
                  from_type, ln_min(BLOCK, count - done), options);
  }
}

void ln_convert(void *to, ln_type to_type, const void *from, ln_type from_type, size_t count) {
  ln_convert_with(to, to_type, from, from_type, count, (ln_convert_options){0});
}
