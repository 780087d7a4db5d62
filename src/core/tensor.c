// Creates and releases tensors and their views, by reference counting, and answers questions about
// their strides. It also packs and unpacks elements of under 8 bits, which take a byte each in
// memory.
#include "core/tensor.h"

#include <string.h>

#include "core/error.h"

// One allocation holds a new tensor, its storage and its elements.
typedef struct {
  _Alignas(16) ln_storage storage;
  ln_tensor first;
} block;

static bool count_elements(const ln_shape *shape, size_t *count) {
  uint64_t product = 1;
  bool empty = false;
  for (size_t i = 0; i < shape->rank; i++) {
    size_t dim = shape->dims[i];
    empty |= dim == 0;
    if (dim) product *= ln_min(dim, LN_MAX_ELEMENTS + 1);
    if (product > LN_MAX_ELEMENTS) {
      return ln_fail(LN_LIMIT, "a tensor of shape %s is over the limit of %zu elements",
                     LN_SHOW(shape), LN_MAX_ELEMENTS);
    }
  }
  *count = empty ? 0 : (size_t)product;
  return true;
}

static ln_tensor *describe(ln_tensor *tensor, ln_type type, const ln_shape *shape, size_t count) {
  tensor->references = 1;
  tensor->type = type;
  tensor->stands_for = LN_UNDEFINED;
  tensor->layout = LN_DENSE;
  tensor->count = count;
  tensor->prepared = false;
  tensor->offset = 0;
  tensor->shape = *shape;
  return tensor;
}

static ln_tensor *allocate(ln_type type, const ln_shape *shape, size_t count, size_t bytes) {
  block *whole = ln_alloc(ln_size_add(sizeof *whole, bytes), 1);
  if (!whole) return NULL;
  whole->storage = (ln_storage){.views = 1, .bytes = bytes, .memory = (char *)(whole + 1)};
  whole->first.storage = &whole->storage;
  whole->first.data = whole + 1;
  return describe(&whole->first, type, shape, count);
}

ln_tensor *ln_tensor_new(ln_type type, const ln_shape *shape) {
  size_t count;
  if (!count_elements(shape, &count)) return NULL;
  ln_tensor *tensor = allocate(type, shape, count, ln_size_mul(count, ln_type_size(type)));
  if (tensor && ln_type_in(type, LN_CONTAINERS | LN_TYPE(STRING))) {
    memset(tensor->data, 0, tensor->storage->bytes);
  }
  return tensor;
}

static void set_strides(ln_tensor *tensor, const ptrdiff_t *strides) {
  if (!tensor->count) return;
  size_t dense = 1;
  for (size_t i = tensor->shape.rank; i--; dense *= tensor->shape.dims[i]) {
    tensor->strides[i] = strides[i];
    if (tensor->shape.dims[i] > 1 && strides[i] != (ptrdiff_t)dense) tensor->layout = LN_STRIDED;
  }
}

ln_tensor *ln_tensor_lay_out(ln_tensor *tensor, const size_t *order) {
  if (!tensor || !order) return tensor;
  const ln_shape *shape = &tensor->shape;
  ptrdiff_t strides[LN_MAX_RANK] = {0};
  size_t stride = 1;
  for (size_t i = shape->rank; i--; stride *= shape->dims[order[i]]) {
    strides[order[i]] = (ptrdiff_t)stride;
  }
  set_strides(tensor, strides);
  return tensor;
}

ln_tensor *ln_tensor_new_ordered(ln_type type, const ln_shape *shape, const size_t *order) {
  return ln_tensor_lay_out(ln_tensor_new(type, shape), order);
}

ln_tensor *ln_tensor_new_elsewhere(ln_type type, const ln_shape *shape, const size_t *order) {
  size_t count;
  ln_tensor *tensor = count_elements(shape, &count) ? allocate(type, shape, count, 0) : NULL;
  if (!tensor) return NULL;
  tensor->data = tensor->storage->memory = NULL;
  tensor->storage->bytes = ln_size_mul(count, ln_type_size(type));
  return ln_tensor_lay_out(tensor, order);
}

bool ln_tensor_allocate(ln_tensor *tensor) {
  ln_storage *storage = tensor->storage;
  tensor->data = storage->memory = ln_alloc(storage->bytes, 1);
  storage->frees_memory = true;
  return tensor->data;
}

ln_tensor *ln_tensor_new_packed(const ln_tensor *weight, size_t bytes) {
  ln_tensor *tensor = allocate(weight->type, &weight->shape, weight->count, bytes);
  if (!tensor) return NULL;
  tensor->layout = LN_PACKED;
  return tensor;
}

ln_tensor *ln_tensor_view(ln_tensor *source, const ln_shape *shape, const ptrdiff_t *strides,
                          ptrdiff_t offset) {
  size_t count;
  if (!count_elements(shape, &count)) return NULL;
  ln_tensor *view = count ? ln_alloc(1, sizeof *view) : allocate(source->type, shape, 0, 0);
  if (!view) return NULL;
  describe(view, source->type, shape, count)->stands_for = source->stands_for;
  if (!count) return view;
  view->storage = source->storage;
  view->storage->views++;
  view->data = source->data;
  view->offset = source->offset;
  ln_tensor_advance(view, offset);
  if (strides) set_strides(view, strides);
  return view;
}

ln_tensor *ln_tensor_claim(ln_tensor *source, const ln_shape *shape, const ptrdiff_t *strides,
                           size_t axis) {
  ln_tensor *view = ln_tensor_new_elsewhere(source->type, shape, NULL);
  if (!view) return NULL;
  view->data = source->data;
  view->offset = source->offset;
  set_strides(view, strides);
  ln_storage *storage = view->storage, *from = source->storage;
  storage->bytes = from->bytes;
  storage->memory = from->memory;
  // The GPU's copy of the host's memory would lack the new rows.
  if (!from->memory) storage->buffer = from->buffer;
  storage->claim = (ln_claim){.room = source, .axis = axis, .rows = shape->dims[axis]};
  if (from->claim.room) {
    storage->claim = (ln_claim){.room = from->claim.room,
                                .axis = from->claim.axis,
                                .rows = shape->dims[axis],
                                .shorter = &from->claim};
    from->claim.longer = &storage->claim;
  }
  ln_tensor_retain(storage->claim.room);
  return view;
}

static void release_storage(const ln_storage *storage) {
  const ln_claim *claim = &storage->claim;
  bool owns_buffer = storage->buffer && (storage->memory || !claim->room);
  if (owns_buffer) storage->buffer->release(storage->buffer);
  if (storage->frees_memory) ln_free(storage->memory);
  if (claim->shorter) claim->shorter->longer = claim->longer;
  if (claim->longer) claim->longer->shorter = claim->shorter;
  ln_tensor_release(claim->room);
}

ln_tensor *ln_tensor_create(ln_type type, size_t rank, const size_t *dims) {
  ln_shape shape = {0};
  for (size_t i = 0; i < rank; i++) {
    if (!ln_shape_push(&shape, (int64_t)dims[i])) return NULL;
  }
  return ln_tensor_new(type, &shape);
}

void ln_tensor_release(ln_tensor *tensor) {
  if (!tensor || --tensor->references) return;
  if (ln_type_in(tensor->type, LN_CONTAINERS)) {
    for (size_t i = 0; i < tensor->count; i++) ln_tensor_release(ln_tensor_items(tensor)[i]);
  }
  block *whole = (block *)tensor->storage;
  if (tensor != &whole->first) ln_free(tensor);
  if (--whole->storage.views) return;
  release_storage(&whole->storage);
  ln_free(whole);
}

bool ln_tensor_replace(ln_tensor **slot, ln_tensor *tensor) {
  if (!tensor) return false;
  ln_tensor_release(*slot);
  *slot = tensor;
  return true;
}

ln_type ln_tensor_type(const ln_tensor *tensor) { return tensor->type; }
size_t ln_tensor_rank(const ln_tensor *tensor) { return tensor->shape.rank; }
const size_t *ln_tensor_dims(const ln_tensor *tensor) { return tensor->shape.dims; }
void *ln_tensor_data(const ln_tensor *tensor) { return tensor->data; }

void ln_tensor_strides(const ln_tensor *tensor, ptrdiff_t *strides) {
  size_t dense = 1;
  for (size_t i = tensor->shape.rank; i--; dense *= tensor->shape.dims[i]) {
    strides[i] = tensor->layout == LN_STRIDED ? tensor->strides[i] : (ptrdiff_t)dense;
  }
}

void ln_tensor_broadcast_strides(const ln_tensor *tensor, size_t rank, ptrdiff_t *strides) {
  size_t missing = rank - tensor->shape.rank;
  ln_tensor_strides(tensor, strides + missing);
  for (size_t i = 0; i < rank; i++) {
    if (i < missing || tensor->shape.dims[i - missing] == 1) strides[i] = 0;
  }
}

bool ln_tensor_has_order(const ln_tensor *tensor, const size_t *order) {
  ptrdiff_t strides[LN_MAX_RANK];
  ln_tensor_strides(tensor, strides);
  size_t expected = 1;
  for (size_t i = tensor->shape.rank; i--;) {
    size_t dim = tensor->shape.dims[order[i]];
    if (dim > 1 && strides[order[i]] != (ptrdiff_t)expected) return !tensor->count;
    expected *= dim;
  }
  return true;
}

bool ln_tensor_order(const ln_tensor *tensor, size_t *order) {
  const ptrdiff_t *strides = tensor->strides;
  bool dense = tensor->layout != LN_STRIDED;
  // An insertion sort, which leaves axes of equal stride as they were.
  for (size_t axis = 0; axis < tensor->shape.rank; axis++) {
    size_t at = axis;
    for (; !dense && at && strides[order[at - 1]] < strides[axis]; at--) order[at] = order[at - 1];
    order[at] = axis;
  }
  return dense || ln_tensor_has_order(tensor, order);
}

bool ln_tensor_is_unshared(const ln_tensor *tensor) {
  const ln_storage *storage = tensor->storage;
  return tensor->references == 1 && storage->views == 1 && !storage->buffer && !storage->claim.room;
}

size_t ln_tensor_raw_bytes(const ln_tensor *tensor) {
  return (size_t)(((uint64_t)tensor->count * ln_type_bits(tensor->type) + 7) / 8);
}

// How many of the first bytes are 0 or 1 already, in whole words.
static size_t count_of_plain_bools(const uint8_t *bytes, size_t count) {
  size_t done = 0;
  for (uint64_t word; done + sizeof word <= count; done += sizeof word) {
    memcpy(&word, bytes + done, sizeof word);
    if (word & UINT64_C(0xFEFEFEFEFEFEFEFE)) break;
  }
  return done;
}

void ln_tensor_decode(ln_tensor *tensor) {
  uint8_t *bytes = tensor->data;
  size_t bits = ln_type_bits(tensor->type);
  if (tensor->type == LN_BOOL) {
    for (size_t i = count_of_plain_bools(bytes, tensor->count); i < tensor->count; i++)
      bytes[i] = bytes[i] != 0;
  } else if (bits < 8) {
    unsigned sign = ln_type_in(tensor->type, LN_TYPE(INT4) | LN_TYPE(INT2)) ? 1U << (bits - 1) : 0;
    // Backwards, so that no byte is overwritten before it is read.
    for (size_t i = tensor->count; i--;) {
      size_t at = i / 8 * bits + i % 8 * bits / 8, shift = i * bits % 8;
      unsigned pair = bytes[at] | (shift + bits > 8 ? (unsigned)bytes[at + 1] << 8 : 0);
      unsigned field = (pair >> shift) & ((1U << bits) - 1);
      bytes[i] = (uint8_t)((field ^ sign) - sign);
    }
  }
}

ln_tensor *ln_tensor_encode(const ln_tensor *tensor) {
  ln_tensor *raw = ln_tensor_new(LN_UINT8, LN_SHAPE(ln_tensor_raw_bytes(tensor)));
  if (!raw) return NULL;
  const uint8_t *elements = tensor->data;
  uint8_t *next = raw->data;
  unsigned bits = (unsigned)ln_type_bits(tensor->type), pending = 0, held = 0;
  for (size_t i = 0; i < tensor->count; i++) {
    pending |= (elements[i] & ((1U << bits) - 1)) << held;
    held += bits;
    if (held >= 8) *next++ = (uint8_t)pending, pending >>= 8, held -= 8;
  }
  if (held) *next = (uint8_t)pending;
  return raw;
}

ln_string *ln_string_new(ln_arena *arena, const void *bytes, size_t size) {
  ln_string *string = ln_arena_alloc(arena, ln_size_add(size, sizeof *string + 1), 1);
  if (!string) return NULL;
  string->size = (uint32_t)size;
  if (bytes) memcpy(string->bytes, bytes, size);
  return string;
}
