// DequantizePacked: the block formats of GGUF files. Each is decoded eight elements at a time,
// since those always share a scale, with their quantised values side by side in one 64-bit word.
#include "ops/quantize/gguf.h"

#include <gguf_codebooks.h>
#include <math.h>
#include <string.h>

#include "core/threads.h"
#include "device/cpu/move/kernels/convert.h"
#include "ops/math/wide.h"

// clang-format off
// For each: the elements and the bytes of a block, and where its float16 scale and minimum lie.
#define FORMATS(X)                                                                                 \
  X(q4_0, 32, 18, 0)     X(q4_1, 32, 20, 0)    X(q5_0, 32, 22, 0)     X(q5_1, 32, 24, 0)           \
  X(q8_0, 32, 34, 0)     X(q8_1, 32, 36, 0)    X(q2_k, 256, 84, 80)   X(q3_k, 256, 110, 108)       \
  X(q4_k, 256, 144, 0)   X(q5_k, 256, 176, 0)  X(q6_k, 256, 210, 208) X(q8_k, 256, 292, 0)         \
  X(q1_0, 128, 18, 0)    X(q2_0, 64, 18, 0)    X(tq1_0, 256, 54, 52)  X(tq2_0, 256, 66, 64)        \
  X(mxfp4, 32, 17, 0)    X(nvfp4, 64, 36, 0)   X(iq4_nl, 32, 18, 0)   X(iq4_xs, 256, 136, 0)       \
  X(iq2_xxs, 256, 66, 0) X(iq2_xs, 256, 74, 0) X(iq2_s, 256, 82, 0)   X(iq3_xxs, 256, 98, 0)       \
  X(iq3_s, 256, 110, 0)  X(iq1_s, 256, 50, 0)  X(iq1_m, 256, 56, 0)
// clang-format on
#define ENUMERATOR(name, ...) GGUF_##name,
#define IDENTIFIER(name, ...) " gguf:" #name
#define LAYOUT(name, ...) {__VA_ARGS__},

typedef enum { FORMATS(ENUMERATOR) } format;

static const struct {
  uint16_t elements, bytes, scale_at;
} layouts[] = {FORMATS(LAYOUT)};

// See wasm/build/codebooks.py.
typedef struct {
  uint16_t rows;
  uint8_t width, value_count;
  int8_t values[8];
  const char *steps;
} codebook;

// Those of the formats from GGUF_iq2_xxs on.
static const codebook codebooks[] = {IQ2XXS_GRID, IQ2XS_GRID, IQ2S_GRID,
                                     IQ3XXS_GRID, IQ3S_GRID,  IQ1S_GRID};

static const int8_t iq4_nl_values[] = {-127, -104, -83, -65, -49, -35, -22, -10,
                                       1,    13,   25,  38,  53,  69,  89,  113};
// Twice the values of float4e2m1.
static const int8_t float4_values[] = {0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12};

// Element j is scale * (code j - zero) - minimum, negated if bit j of `signs` is set.
typedef struct {
  uint64_t quants; // signed bytes, or else positions in `table`
  float scale, zero, minimum;
  unsigned signs;
  const int8_t *table;
} octet;

#define EACH_BYTE UINT64_C(0x0101010101010101)

static uint64_t load(const void *bytes, size_t size) {
  uint64_t word = 0;
  if (size == 8) return *(uint64_t *)memcpy(&word, bytes, 8);
  while (size--) word = word << 8 | ((const uint8_t *)bytes)[size];
  return word;
}

// Bit field `index` of those that follow each other, lowest first. It lies within one byte.
static unsigned field(const uint8_t *bytes, size_t bits, size_t index) {
  return bytes[index * bits / 8] >> (index * bits % 8) & ((1U << bits) - 1);
}

// Eight such fields from `first` on.
static uint64_t fields(const uint8_t *bytes, size_t bits, size_t first) {
  uint64_t quants = 0;
  for (size_t j = 8; j--;) quants = quants << 8 | field(bytes, bits, first + j);
  return quants;
}

// Eight fields from `first` on, where `span` bytes give all their lowest fields, then their next.
static uint64_t planes(const uint8_t *bytes, size_t bits, size_t span, size_t first) {
  size_t bit = first / span * bits;
  return load(bytes + bit / 8 * span + first % span, 8) >> bit % 8 & EACH_BYTE * ((1U << bits) - 1);
}

// Base-3 digits, of a byte read as a fraction: five in each of 32 and 16 bytes, then four in 4.
static uint64_t ternary_quants(const uint8_t *block, size_t first) {
  static const uint8_t powers[] = {1, 3, 9, 27, 81};
  size_t part = (first >= 160) + (first >= 240), start = part ? 16 + 16 * part : 0;
  size_t span = part == 2 ? 4 : 32 >> part;
  uint64_t quants = 0;
  for (size_t j = 8; j--;) {
    size_t at = first + j - 5 * start;
    quants = quants << 8 | (uint8_t)(block[start + at % span] * powers[at / span]) * 3U >> 8;
  }
  return quants;
}

// One of the eight 6-bit numbers whose low bits start at `low`, in Q4_K and Q5_K.
static float six_bits(const uint8_t *low, unsigned nibble, size_t index) {
  return (float)(index < 4 ? low[index] & 63U : nibble | low[index - 4] >> 6 << 4);
}

static float nvfp4_scale(int code) {
  int exponent = code >> 3 & 15, mantissa = code & 7;
  return code == 127 ? 0 : ldexpf((float)(exponent ? mantissa + 8 : 2 * mantissa), exponent - 11);
}

// The elements from `i` on, in a block whose scale is `d` and whose minimum, if any, is `m`.
static octet read_weight_quantization(format kind, const uint8_t *b, float d, float m, size_t i) {
  size_t group = i / 32, pair = i / 16;
  switch (kind) {
    case GGUF_q4_0: return (octet){.quants = planes(b + 2, 4, 16, i), .scale = d, .zero = 8};
    case GGUF_q4_1:
      return (octet){.quants = planes(b + 4, 4, 16, i), .scale = d, .zero = 0, .minimum = -m};
    case GGUF_q5_0:
      return (octet){
          .quants = planes(b + 6, 4, 16, i) | fields(b + 2, 1, i) << 4, .scale = d, .zero = 16};
    case GGUF_q5_1:
      return (octet){.quants = planes(b + 8, 4, 16, i) | fields(b + 4, 1, i) << 4,
                     .scale = d,
                     .zero = 0,
                     .minimum = -m};
    case GGUF_q8_0: return (octet){.quants = load(b + 2 + i, 8), .scale = d};
    case GGUF_q8_1: return (octet){.quants = load(b + 4 + i, 8), .scale = d};
    case GGUF_q8_k:
      return (octet){.quants = load(b + 4 + i, 8), .scale = *(float *)memcpy(&d, b, sizeof d)};
    case GGUF_q2_k:
      return (octet){.quants = planes(b + 16, 2, 32, i),
                     .scale = d * (float)(b[pair] & 15),
                     .zero = 0,
                     .minimum = m * (float)(b[pair] >> 4)};
    case GGUF_q3_k: {
      unsigned scale =
          field(b + 96 + pair % 8, 4, pair / 8) | field(b + 104 + pair % 4, 2, pair / 4) << 4;
      return (octet){.quants = planes(b + 32, 2, 32, i) | planes(b, 1, 32, i) << 2,
                     .scale = d * ((float)scale - 32),
                     .zero = 4};
    }
    case GGUF_q4_k:
    case GGUF_q5_k:
      return (octet){.quants = kind == GGUF_q4_k
                                   ? planes(b + 16, 4, 32, i)
                                   : planes(b + 48, 4, 32, i) | planes(b + 16, 1, 32, i) << 4,
                     .scale = d * six_bits(b + 4, b[8 + group] & 15, group),
                     .zero = 0,
                     .minimum = m * six_bits(b + 8, b[8 + group] >> 4, group)};
    case GGUF_q6_k:
      return (octet){.quants = planes(b, 4, 64, i) | planes(b + 128, 2, 32, i) << 4,
                     .scale = d * (float)(int8_t)b[192 + pair],
                     .zero = 32};
    case GGUF_q1_0:
      return (octet){.quants = EACH_BYTE, .scale = d, .signs = ~(unsigned)b[2 + i / 8]};
    case GGUF_q2_0: return (octet){.quants = fields(b + 2, 2, i), .scale = d, .zero = 1};
    case GGUF_tq1_0: return (octet){.quants = ternary_quants(b, i), .scale = d, .zero = 1};
    case GGUF_tq2_0: return (octet){.quants = planes(b, 2, 32, i), .scale = d, .zero = 1};
    case GGUF_mxfp4:
      return (octet){
          .quants = planes(b + 1, 4, 16, i), .scale = ldexpf(1, *b - 128), .table = float4_values};
    case GGUF_nvfp4:
      return (octet){
          .quants = planes(b + 4, 4, 8, i), .scale = nvfp4_scale(b[pair]), .table = float4_values};
    case GGUF_iq4_nl:
      return (octet){.quants = planes(b + 2, 4, 16, i), .scale = d, .table = iq4_nl_values};
    default: { // IQ4_XS
      unsigned scale = field(b + 4, 4, group) | field(b + 2, 2, group) << 4;
      return (octet){.quants = planes(b + 8, 4, 16, i),
                     .scale = d * ((float)scale - 32),
                     .table = iq4_nl_values};
    }
  }
}

// Seven bits, and an eighth that makes the number of minus signs even.
static unsigned even_signs(uint64_t bits) {
  return (bits & 127) | (unsigned)__builtin_parity(bits & 127) << 7;
}

static float odd(uint64_t number) { return (float)(2 * (unsigned)number + 1); }

// The same for octet `i` of the formats whose values are a row of `grid`, or two rows of four.
static octet read_rows(format kind, const uint8_t *b, float d, const int8_t *grid, size_t i) {
  size_t group = i / 4, lane = i % 4, row, second = 0;
  octet result = {0};
  if (kind == GGUF_iq2_xxs || kind == GGUF_iq3_xxs) {
    bool two_bits = kind == GGUF_iq2_xxs;
    uint64_t shared = load(b + (two_bits ? 6 + 8 * group : 66 + 4 * group), 4);
    row = b[2 + (two_bits ? 8 * group + lane : 2 * i)], second = b[3 + 2 * i];
    result.scale = d * odd(shared >> 28) * (two_bits ? 0.125F : 0.25F);
    result.signs = even_signs(shared >> 7 * lane);
  } else if (kind == GGUF_iq2_xs) {
    row = load(b + 2 + 2 * i, 2) & 511;
    result.scale = d * odd(field(b + 66, 4, i / 2)) * 0.125F;
    result.signs = even_signs(b[3 + 2 * i] >> 1);
  } else if (kind == GGUF_iq2_s) {
    row = b[2 + i] | field(b + 66, 2, i) << 8;
    result.scale = d * odd(field(b + 74, 4, i / 2)) * 0.125F;
    result.signs = b[34 + i];
  } else if (kind == GGUF_iq3_s) {
    row = b[2 + 2 * i] | field(b + 66, 1, 2 * i) << 8;
    second = b[3 + 2 * i] | field(b + 66, 1, 2 * i + 1) << 8;
    result.scale = d * odd(field(b + 106, 4, group));
    result.signs = b[74 + i];
  } else if (kind == GGUF_iq1_s) {
    uint64_t shared = load(b + 34 + 2 * group, 2);
    row = b[2 + i] | (shared >> 3 * lane & 7) << 8;
    result.scale = d * odd(shared >> 12 & 7);
    result.zero = shared >> 15 ? 0.125F : -0.125F;
  } else {
    unsigned high = field(b + 32, 4, i);
    row = b[i] | (high & 7) << 8;
    result.scale = d * odd(load(b + 48 + i / 8 * 2, 2) >> i / 2 % 4 * 3 & 7);
    result.zero = high >> 3 ? 0.125F : -0.125F;
  }
  result.quants = kind == GGUF_iq3_xxs || kind == GGUF_iq3_s
                      ? load(grid + 4 * row, 4) | load(grid + 4 * second, 4) << 32
                      : load(grid + 8 * row, 8);
  return result;
}

typedef struct {
  format kind;
  const uint8_t *blocks;
  const int8_t *grid;
  float *y;
  int8_t *integers; // if set, it takes the integers, and `y` one scale for each `span` of them
  size_t span;
} decoding;

static void decode_blocks(const void *context, size_t begin, size_t end, void *scratch) {
  (void)scratch;
  const decoding *job = context;
  size_t elements = layouts[job->kind].elements, bytes = layouts[job->kind].bytes;
  size_t scale_at = layouts[job->kind].scale_at;
  size_t at = begin * elements;
  for (const uint8_t *b = job->blocks + begin * bytes; begin < end; begin++, b += bytes) {
    uint64_t halves = load(b + scale_at, ln_min(4, bytes - scale_at));
    // IQ1_M spreads its scale over the tops of four words.
    for (size_t j = 4; job->kind == GGUF_iq1_m && j--;) halves = halves << 4 | b[49 + 2 * j] >> 4;
    float scales[4];
    ln_convert(scales, LN_FLOAT32, &halves, LN_FLOAT16, 4);
    for (size_t i = 0; i < elements; i += 8) {
      octet o = job->grid ? read_rows(job->kind, b, scales[0], job->grid, i / 8)
                          : read_weight_quantization(job->kind, b, scales[0], scales[1], i);
      if (job->integers) job->y[at / job->span] = o.scale;
      for (size_t j = 0; j < 8; j++, at++, o.quants >>= 8) {
        float value = (float)(o.table ? o.table[o.quants & 15] : (int8_t)o.quants) - o.zero;
        float sign = (float)(1 - 2 * (int)(o.signs >> j & 1));
        if (job->integers) {
          job->integers[at] = (int8_t)(value * sign);
        } else {
          job->y[at] = (o.scale * value - o.minimum) * sign;
        }
      }
    }
  }
}

static int8_t *expand(const codebook *book) {
  int8_t *grid = ln_alloc(book->rows, book->width), *next = grid;
  const uint8_t *step = (const uint8_t *)book->steps;
  for (size_t row = 0, number = 0; grid && row < book->rows; row++) {
    do number += *step;
    while (*step++ == UINT8_MAX);
    for (size_t i = 0, rest = number; i < book->width; i++, rest /= book->value_count) {
      *next++ = book->values[rest % book->value_count];
    }
  }
  return grid;
}

typedef struct {
  format kind;
  ln_type type;
  ln_shape shape;
} packed_params;

static bool configure(ln_config *config, void *memory) {
  static const char identifiers[] = FORMATS(IDENTIFIER);
  packed_params *params = memory;
  params->kind = (format)ln_attr_choice(config, "format", identifiers + 1);
  params->type = ln_attr_type(config, "output_dtype", LN_FLOAT32, LN_FLOATS);
  const ln_tensor *dims = ln_attr_ints(config, "shape");
  if (!ln_attr_require(config, "format") || !ln_attr_require(config, "shape") || ln_failed() ||
      !ln_read_shape(dims, "shape", &params->shape)) {
    return false;
  }
  size_t rank = params->shape.rank, elements = layouts[params->kind].elements;
  return (rank && params->shape.dims[rank - 1] % elements == 0) ||
         ln_invalid("shape %s does not end in a multiple of %zu, the elements of a block",
                    LN_SHOW(&params->shape), elements);
}

static size_t block_count(const packed_params *params) {
  return ln_shape_product(&params->shape, 0, params->shape.rank) / layouts[params->kind].elements;
}

static ln_shape payload_shape(const packed_params *params) {
  return *LN_SHAPE(ln_size_mul(block_count(params), layouts[params->kind].bytes));
}

static bool decode(const packed_params *params, decoding job) {
  int8_t *grid = NULL;
  if (job.kind >= GGUF_iq2_xxs &&
      !(job.grid = grid = expand(&codebooks[ln_min(job.kind, GGUF_iq1_s) - GGUF_iq2_xxs]))) {
    return false;
  }
  ln_parallel(block_count(params), UINT64_C(6) * layouts[job.kind].elements, decode_blocks, &job);
  ln_free(grid);
  return true;
}

static bool dequantize_packed(ln_call *call) {
  const packed_params *params = call->params;
  ln_shape payload = payload_shape(params);
  if (!ln_expect_shape(call->in[0], "x", &payload)) return false;
  ln_tensor *y = ln_temporary(call, LN_FLOAT32, &params->shape);
  return y && decode(params, (decoding){params->kind, call->in[0]->data, .y = y->data}) &&
         ln_output_converted(call, 0, y, params->type);
}

#define SET_OF(name) (UINT32_C(1) << GGUF_##name)

// A new reference to the scales in `type`, or NULL if that would round any.
static ln_tensor *exactly_as(ln_tensor *scales, ln_type type) {
  ln_tensor *converted = ln_tensor_converted(scales, type);
  for (size_t i = 0; converted && type != LN_FLOAT32 && i < scales->count; i++) {
    if (ln_float_at(converted, i) == ln_float_at(scales, i)) continue;
    ln_tensor_release(converted);
    return NULL;
  }
  return converted;
}

size_t ln_gguf_split(const void *node_params, const ln_tensor *payload, ln_tensor *parts[2]) {
  const uint32_t offset = SET_OF(q4_1) | SET_OF(q5_1) | SET_OF(q2_k) | SET_OF(q4_k) | SET_OF(q5_k) |
                          SET_OF(iq1_s) | SET_OF(iq1_m);
  const uint32_t narrow =
      SET_OF(q4_0) | SET_OF(q3_k) | SET_OF(q1_0) | SET_OF(q2_0) | SET_OF(tq1_0) | SET_OF(tq2_0);
  const uint32_t fine =
      SET_OF(q3_k) | SET_OF(q6_k) | SET_OF(nvfp4) | SET_OF(iq2_xs) | SET_OF(iq2_s);
  const packed_params *params = node_params;
  ln_shape shape = payload_shape(params);
  if (offset >> params->kind & 1 || params->type == LN_FLOAT64 || payload->type != LN_UINT8 ||
      !ln_shape_equal(&payload->shape, &shape)) {
    return 0;
  }
  size_t span = fine >> params->kind & 1 ? 16 : 32;
  shape = params->shape;
  ln_tensor *integers = ln_tensor_new(narrow >> params->kind & 1 ? LN_INT4 : LN_INT8, &shape);
  shape.dims[shape.rank - 1] /= span;
  ln_tensor *scales = ln_tensor_new(LN_FLOAT32, &shape);
  bool decoded = integers && scales &&
                 decode(params, (decoding){.kind = params->kind,
                                           .blocks = payload->data,
                                           .grid = NULL,
                                           .y = scales->data,
                                           .integers = integers->data,
                                           .span = span});
  parts[0] = integers;
  parts[1] = decoded ? exactly_as(scales, params->type) : NULL;
  ln_tensor_release(scales);
  if (!parts[1]) ln_tensor_release(integers);
  return parts[1] ? span : 0;
}

LN_FAMILY(gguf, LN_OP(DequantizePacked, 29, LN_LATEST, "T", dequantize_packed,
                      .types = LN_TYPE(UINT8), .id = LN_ID_DEQUANTIZE_PACKED, .traits = LN_FOLDS,
                      LN_PARAMS(packed_params, configure)));
