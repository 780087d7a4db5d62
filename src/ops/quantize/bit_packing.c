// Pack and Unpack. Along an axis, each group of codes is the digits of one number, and the numbers
// follow each other as fields in a stream of bits, lowest first.
#include <string.h>

#include "device/jobs/reduce.h"
#include "ops/op.h"

typedef struct {
  int64_t axis;
  size_t radix, group, width; // a field's base, digits and bits
  ln_type storage;            // Pack's
} packing;

static bool configure(ln_config *config, void *params) {
  packing *how = params;
  bool has_bits = ln_attr_has(config, "bits");
  if (ln_attr_has(config, "radix") == has_bits || ln_attr_has(config, "group_size") == has_bits) {
    return ln_invalid("it needs either 'bits', or both 'radix' and 'group_size'");
  }
  how->axis = ln_attr_int(config, "axis", -1);
  how->radix = ln_attr_size(config, "radix", 1U << ln_attr_size(config, "bits", 1, 1, 8), 2, 256);
  how->group = ln_attr_size(config, "group_size", 1, 1, 62);
  how->storage = ln_attr_type(config, "output_type", LN_UINT8, LN_TYPE(UINT8) | LN_TYPE(UINT32));
  int64_t values = 1;
  for (size_t i = 0; i < how->group; i++) {
    if (__builtin_mul_overflow(values, how->radix, &values))
      return ln_invalid("radix to the power of group_size does not fit an int64");
  }
  while ((values - 1) >> how->width) how->width++;
  return true;
}

static int64_t words_for(const packing *how, size_t codes, ln_type storage) {
  uint64_t bits = (uint64_t)ln_ceil_div(codes, how->group) * how->width;
  return (int64_t)((bits + ln_type_bits(storage) - 1) / ln_type_bits(storage));
}

static bool with_axis_of(const ln_shape *shape, size_t axis, int64_t dim, ln_shape *result) {
  result->rank = 0;
  for (size_t i = 0; i < shape->rank; i++) {
    if (!ln_shape_push(result, i == axis ? dim : (int64_t)shape->dims[i])) return false;
  }
  return true;
}

// A place in one line of words, whose bytes are in little-endian order.
typedef struct {
  uint8_t *word;
  size_t word_size, stride, bit;
} bit_stream;

// Moves past a field, and returns it after adding the bits of `written`, if there are any.
static uint64_t pass_field(bit_stream *stream, size_t width, uint64_t written) {
  uint64_t field = 0;
  for (size_t done = 0; done < width;) {
    if (stream->bit == 8 * stream->word_size) stream->word += stream->stride, stream->bit = 0;
    uint8_t *byte = stream->word + stream->bit / 8;
    size_t shift = stream->bit % 8, taken = ln_min(8 - shift, width - done);
    if (written) *byte |= (uint8_t)(written >> done << shift);
    field |= (uint64_t)(*byte >> shift & ((1U << taken) - 1)) << done;
    stream->bit += taken;
    done += taken;
  }
  return field;
}

static bool pack_group(const packing *how, bit_stream *stream, const uint8_t *codes, size_t count,
                       size_t stride) {
  uint64_t field = 0;
  while (count--) {
    uint8_t code = codes[count * stride];
    if (code >= how->radix) return ln_reject("a code is %d, expected below %zu", code, how->radix);
    field = field * how->radix + code;
  }
  pass_field(stream, how->width, field);
  return true;
}

static bool unpack_group(const packing *how, bit_stream *stream, uint8_t *codes, size_t count,
                         size_t stride) {
  uint64_t field = pass_field(stream, how->width, 0);
  for (size_t i = 0; i < how->group; i++, field /= how->radix) {
    if (i < count) codes[i * stride] = (uint8_t)(field % how->radix);
  }
  return !field || ln_reject("a group has more than %zu digits", how->group);
}

static bool transcode(const packing *how, const ln_tensor *codes, const ln_tensor *words,
                      size_t axis, bool packs) {
  ln_lines lines = ln_lines_of(&codes->shape, axis, axis + 1);
  ln_lines stored = ln_lines_of(&words->shape, axis, axis + 1);
  size_t size = ln_type_size(words->type), inner = lines.inner;
  for (size_t line = 0; codes->count && line < lines.outer * inner; line++) {
    bit_stream stream = {.word = (uint8_t *)words->data + ln_line_start(stored, line) * size,
                         .word_size = size,
                         .stride = inner * size};
    for (size_t i = 0; i < lines.length; i += how->group) {
      uint8_t *group = (uint8_t *)codes->data + ln_line_start(lines, line) + i * inner;
      size_t count = ln_min(how->group, lines.length - i);
      if (!(packs ? pack_group(how, &stream, group, count, inner)
                  : unpack_group(how, &stream, group, count, inner))) {
        return false;
      }
    }
  }
  return true;
}

static bool pack(ln_call *call) {
  const packing *how = call->params;
  const ln_tensor *codes = call->in[0];
  size_t axis;
  ln_shape shape;
  if (!ln_resolve_axis(how->axis, codes->shape.rank, &axis) ||
      !with_axis_of(&codes->shape, axis, words_for(how, codes->shape.dims[axis], how->storage),
                    &shape)) {
    return false;
  }
  const ln_tensor *words = ln_output(call, 0, how->storage, &shape);
  if (!words) return false;
  memset(words->data, 0, ln_tensor_bytes(words));
  return transcode(how, codes, words, axis, true);
}

static bool unpack(ln_call *call) {
  const packing *how = call->params;
  const ln_tensor *words = call->in[0];
  size_t axis;
  int64_t count = 0;
  ln_shape shape;
  if (!ln_resolve_axis(how->axis, words->shape.rank, &axis) ||
      !ln_read_int(call->in[1], "count", &count) ||
      !with_axis_of(&words->shape, axis, count, &shape)) {
    return false;
  }
  int64_t needed = words_for(how, shape.dims[axis], words->type);
  if (needed != (int64_t)words->shape.dims[axis]) {
    return ln_reject("%zu codes take %lld words, but the axis has %zu", shape.dims[axis],
                     (long long)needed, words->shape.dims[axis]);
  }
  const ln_tensor *codes = ln_output(call, 0, LN_UINT8, &shape);
  return codes && transcode(how, codes, words, axis, false);
}

#define PACKING(allowed) .types = (allowed), .traits = LN_FOLDS, LN_PARAMS(packing, configure)

LN_FAMILY(bit_packing, LN_OP(Pack, 29, LN_LATEST, "T", pack, PACKING(LN_TYPE(UINT8))),
          LN_OP(Unpack, 29, LN_LATEST, "Tl", unpack, PACKING(LN_TYPE(UINT8) | LN_TYPE(UINT32))));
