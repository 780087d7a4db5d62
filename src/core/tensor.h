// Tensors. A tensor is a reference-counted view, with a type, a shape and perhaps strides, of a
// storage on the host or on the GPU. Sequences, maps and empty optionals are tensors too, whose
// elements are other tensors.
#ifndef LN_CORE_TENSOR_H
#define LN_CORE_TENSOR_H

#include "core/memory.h"
#include "core/shape.h"
#include "core/type.h"

typedef enum {
  LN_DENSE,   // row-major
  LN_STRIDED, // element i lies at data + sum(i[d] * strides[d]): transposed, sliced, channels-last
  LN_PACKED,  // a weight in the private form of the operator that packed it
} ln_layout;

// Memory of a device other than the CPU.
typedef struct ln_buffer {
  void (*release)(struct ln_buffer *buffer);
} ln_buffer;

// The first rows of a tensor with spare room; see ops/growth.h. The claims on one room form a list,
// and rows that the longest does not reach are free.
typedef struct ln_claim {
  ln_tensor *room;
  size_t axis, rows;
  struct ln_claim *shorter, *longer;
} ln_claim;

// Elements, on the host, in a device's buffer, or the same in both.
typedef struct {
  uint32_t views;
  size_t bytes;
  char *memory;
  ln_buffer *buffer;
  ln_claim claim;    // if it has a room, the memory is that room's
  bool frees_memory; // it is an allocation of its own, and not the rest of the storage's
} ln_storage;

struct ln_tensor {
  uint32_t references;
  ln_type type;
  ln_type stands_for; // the half type that this float32 is to the model, if any; see
                      // ops/half_precision.h
  ln_layout layout;
  size_t count;  // the product of the dims
  bool prepared; // a weight as the operator that reads it laid it out for the GPU
  ln_storage *storage;
  void *data;    // the first element, or NULL if the storage is not on the host
  size_t offset; // in that case, its byte in the buffer
  ln_shape shape;
  ptrdiff_t strides[LN_MAX_RANK]; // in elements; set only when LN_STRIDED
};

ln_tensor *ln_tensor_new(ln_type type, const ln_shape *shape);
// A tensor whose axes lie in memory in the given order, outermost first.
ln_tensor *ln_tensor_new_ordered(ln_type type, const ln_shape *shape, const size_t *order);
// A tensor with no memory on the host, whose storage awaits a buffer. NULL is row-major.
ln_tensor *ln_tensor_new_elsewhere(ln_type type, const ln_shape *shape, const size_t *order);
// Gives such a tensor, which has no views, memory on the host instead.
bool ln_tensor_allocate(ln_tensor *tensor);
// Sets the strides of a new tensor so that its axes lie in the given order. Returns the tensor.
ln_tensor *ln_tensor_lay_out(ln_tensor *tensor, const size_t *order);
// Stands for `weight`, with its type and shape, and holds `bytes` to pack it into. Set every byte:
// nodes share packed weights that compare equal.
ln_tensor *ln_tensor_new_packed(const ln_tensor *weight, size_t bytes);
// Shares the data of `source`, from `offset` elements on. NULL strides mean row-major, and strides
// that amount to that give a dense view. The caller keeps the view within the source's data.
ln_tensor *ln_tensor_view(ln_tensor *source, const ln_shape *shape, const ptrdiff_t *strides,
                          ptrdiff_t offset);
// A view from the first element of `source` on, which claims its rows along `axis` for as long as
// it or any view of it lasts. `source` is a new room, or a view of the longest claim on one.
ln_tensor *ln_tensor_claim(ln_tensor *source, const ln_shape *shape, const ptrdiff_t *strides,
                           size_t axis);

// Puts a new reference in a slot, and releases the old one. NULL from a failed call leaves it be.
bool ln_tensor_replace(ln_tensor **slot, ln_tensor *tensor);

// Moves a view's first element.
static inline void ln_tensor_advance(ln_tensor *view, ptrdiff_t elements) {
  ptrdiff_t bytes = elements * (ptrdiff_t)ln_type_size(view->type);
  if (view->data) {
    view->data = (char *)view->data + bytes;
  } else {
    view->offset += (size_t)bytes;
  }
}

static inline ln_tensor *ln_tensor_retain(ln_tensor *tensor) {
  tensor->references++;
  return tensor;
}

// The type as the model has it.
static inline ln_type ln_stated_type(const ln_tensor *tensor) {
  return tensor->stands_for ? tensor->stands_for : tensor->type;
}

static inline size_t ln_tensor_bytes(const ln_tensor *tensor) {
  return tensor->count * ln_type_size(tensor->type);
}

// Bytes of ONNX's raw_data for a tensor of numbers.
size_t ln_tensor_raw_bytes(const ln_tensor *tensor);

// The items of a sequence, or the keys and values of a map. They are never strided.
static inline ln_tensor **ln_tensor_items(const ln_tensor *container) { return container->data; }

// The strides of a dense or strided tensor.
void ln_tensor_strides(const ln_tensor *tensor, ptrdiff_t *strides);
// The strides that read `tensor` as if it were broadcast to `rank` dims: 0 where it repeats.
void ln_tensor_broadcast_strides(const ln_tensor *tensor, size_t rank, ptrdiff_t *strides);
// The order of the axes in memory, outermost first. Returns whether the elements fill `count`
// places from `data` on, as those of a dense tensor or of a transpose of one do.
bool ln_tensor_order(const ln_tensor *tensor, size_t *order);
// Whether the elements lie without gaps in the given order of axes.
bool ln_tensor_has_order(const ln_tensor *tensor, const size_t *order);
// Whether the holder of this reference may write over the data: it is on the host alone, and
// nobody else can see it.
bool ln_tensor_is_unshared(const ln_tensor *tensor);

// A string of `size` bytes, copied from `bytes` unless that is NULL.
ln_string *ln_string_new(ln_arena *arena, const void *bytes, size_t size);

static inline size_t ln_string_size(const ln_string *string) { return string ? string->size : 0; }
static inline const char *ln_string_text(const ln_string *string) {
  return string ? string->bytes : "";
}

#endif
