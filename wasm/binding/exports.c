// What JavaScript calls, and what it provides. Each instance of the module holds one model.
// write-abi.js turns these declarations, and the types in the headers below, into wasm/api/abi.ts.
#include "core/tensor.h"
#include "device/cpu/move/kernels/convert.h"
#include "device/device.h"
#include "device/gpu/dispatch.h"
#include "ops/attribute.h"

#define IMPORT(name) __attribute__((import_module("env"), import_name(#name)))
#define EXPORT(result, name, ...)                                                                  \
  result js_##name(__VA_ARGS__);                                                                   \
  __attribute__((export_name(#name))) result js_##name(__VA_ARGS__)

IMPORT(now) double js_now(void);
IMPORT(wakeWorkers) void js_wake_workers(void);
IMPORT(awaitWorkers) void js_await_workers(const void *word, unsigned seen, double cycles);
IMPORT(writeFeed) void js_write_feed(size_t input, void *elements);
IMPORT(parseNumber) bool js_parse_number(const char *text, size_t size, double *value);
IMPORT(createBuffer) uint32_t js_create_buffer(size_t bytes);
IMPORT(writeBuffer)
void js_write_buffer(uint32_t buffer, size_t offset, const void *source, size_t bytes);
IMPORT(destroyBuffer) void js_destroy_buffer(uint32_t buffer, size_t after_commands);

void ln_host_write_feed(size_t input, void *elements) { js_write_feed(input, elements); }
bool ln_host_parse_number(const char *text, size_t size, double *value) {
  return js_parse_number(text, size, value);
}
uint32_t ln_host_create_buffer(size_t bytes) { return js_create_buffer(bytes); }
void ln_host_write_buffer(uint32_t buffer, size_t offset, const void *source, size_t bytes) {
  js_write_buffer(buffer, offset, source, bytes);
}
void ln_host_destroy_buffer(uint32_t buffer, size_t after_commands) {
  js_destroy_buffer(buffer, after_commands);
}
double ln_host_now(void) { return js_now(); }
void ln_host_wake_workers(void) { js_wake_workers(); }
void ln_host_await_workers(const void *word, unsigned seen, double cycles) {
  js_await_workers(word, seen, cycles);
}

static ln_model *model;

// ---- Errors, memory and threads

EXPORT(ln_status, takeError, void) { return ln_error_take(); }
EXPORT(const char *, errorMessage, void) { return ln_error_message(); }
EXPORT(void, limitMemory, size_t bytes) { ln_memory_set_limit(bytes); }
EXPORT(void *, allocate, size_t bytes) { return ln_alloc(bytes, 1); }
EXPORT(void, release, void *block) { ln_free(block); }
EXPORT(void, setThreads, unsigned count) { ln_threads_set_count(count); }
EXPORT(bool, serve, unsigned index) { return ln_worker_serve(index); }
EXPORT(void, resetThreads, void) { ln_threads_reset(); }

// ---- Tensors

// Where JavaScript writes the dims of the next new tensor.
EXPORT(size_t *, nextDims, void) {
  static size_t dims[LN_MAX_RANK];
  return dims;
}

EXPORT(ln_tensor *, newTensor, ln_type type, size_t rank) {
  return ln_tensor_create(type, rank, js_nextDims());
}
EXPORT(ln_tensor *, newGpuTensor, ln_type type, size_t rank) {
  return ln_tensor_create_on_gpu(type, rank, js_nextDims());
}
// Where JavaScript writes the place of the next borrowed tensor.
EXPORT(ln_gpu_place *, nextPlace, void) {
  static ln_gpu_place place;
  return &place;
}
EXPORT(const ln_gpu_place *, tensorPlace, const ln_tensor *tensor) {
  ln_tensor_find_on_gpu(tensor, js_nextPlace());
  return js_nextPlace();
}
EXPORT(ln_tensor *, borrowTensor, ln_type type, size_t rank, size_t buffer_bytes) {
  return ln_tensor_borrow(type, rank, js_nextDims(), js_nextPlace(), buffer_bytes);
}
EXPORT(ln_tensor *, retainTensor, ln_tensor *tensor) { return ln_tensor_retain(tensor); }
EXPORT(ln_tensor *, denseTensor, ln_tensor *tensor) { return ln_tensor_dense(tensor); }
EXPORT(void, releaseTensor, ln_tensor *tensor) { ln_tensor_release(tensor); }
EXPORT(ln_type, tensorType, const ln_tensor *tensor) { return ln_tensor_type(tensor); }
EXPORT(size_t, tensorRank, const ln_tensor *tensor) { return ln_tensor_rank(tensor); }
EXPORT(const size_t *, tensorDims, const ln_tensor *tensor) { return ln_tensor_dims(tensor); }
EXPORT(void *, tensorData, const ln_tensor *tensor) { return ln_tensor_data(tensor); }
EXPORT(void, decodeTensor, ln_tensor *tensor) { ln_tensor_decode(tensor); }
EXPORT(ln_tensor *, encodeTensor, const ln_tensor *tensor) { return ln_tensor_encode(tensor); }
EXPORT(ln_string *, newString, size_t size) { return ln_run_new_string(model, size); }

// A view of the leading part of each axis, with the dims that JavaScript has written.
EXPORT(ln_tensor *, cropTensor, ln_tensor *tensor) {
  ln_shape shape = tensor->shape;
  for (size_t i = 0; i < shape.rank; i++) shape.dims[i] = js_nextDims()[i];
  ptrdiff_t strides[LN_MAX_RANK];
  ln_tensor_strides(tensor, strides);
  return ln_tensor_view(tensor, &shape, strides, 0);
}

// Whether `part` is such a view of `whole`, on the host.
EXPORT(bool, isCropOf, const ln_tensor *part, const ln_tensor *whole) {
  if (!part->data || part->data != whole->data || part->type != whole->type) return false;
  if (part->shape.rank != whole->shape.rank) return false;
  ptrdiff_t part_strides[LN_MAX_RANK], whole_strides[LN_MAX_RANK];
  ln_tensor_strides(part, part_strides);
  ln_tensor_strides(whole, whole_strides);
  for (size_t i = 0; i < part->shape.rank; i++) {
    size_t length = part->shape.dims[i];
    if (length > whole->shape.dims[i]) return false;
    if (length > 1 && part_strides[i] != whole_strides[i]) return false;
  }
  return true;
}

// Trades a float64 tensor for one of a type that JavaScript has no array of.
EXPORT(ln_tensor *, roundTensor, ln_tensor *numbers, ln_type type) {
  ln_tensor *tensor = ln_tensor_new(type, &numbers->shape);
  if (tensor) ln_convert(tensor->data, type, numbers->data, LN_FLOAT64, tensor->count);
  ln_tensor_release(numbers);
  return tensor;
}

// ---- Loading

EXPORT(bool, open, bool inspect_only) { return (model = ln_model_new(inspect_only)) != NULL; }
EXPORT(bool, addOperator, const char *key) { return ln_model_add_operator(model, key); }
EXPORT(void, deferWeights, void) { ln_model_defer_weights(model); }
EXPORT(size_t, deferredBytes, void) { return ln_model_deferred_bytes(model); }
EXPORT(bool, read, const void *bytes, size_t size) { return ln_model_read(model, bytes, size); }
EXPORT(bool, parse, void) { return ln_model_parse(model); }
EXPORT(const char *, describe, void) { return ln_model_describe(model); }
EXPORT(const ln_external *, external, size_t index) { return ln_model_external(model, index); }

EXPORT(bool, useGpu, bool has_float16, bool has_subgroups, bool has_byte_dots, bool clears_serially,
       size_t workgroup_bytes, size_t binding_bytes, size_t buffer_bytes, double memory_bytes) {
  return ln_model_use_gpu(model, &(ln_gpu_limits){.has_float16 = has_float16,
                                                  .has_subgroups = has_subgroups,
                                                  .has_byte_dots = has_byte_dots,
                                                  .clears_workgroups_serially = clears_serially,
                                                  .workgroup_bytes = workgroup_bytes,
                                                  .binding_bytes = binding_bytes,
                                                  .buffer_bytes = buffer_bytes,
                                                  .memory_bytes = memory_bytes});
}

EXPORT(void, pinWeight, size_t index) { ln_model_pin_weight(model, index); }
EXPORT(bool, placeWeights, void) { return ln_model_place_weights(model); }
EXPORT(double, streamableBytes, size_t buffer_bytes) {
  return ln_model_streamable_bytes(model, buffer_bytes);
}
EXPORT(bool, openBlock, size_t index) { return ln_model_open_block(model, index); }
EXPORT(bool, closeBlock, size_t index) { return ln_model_close_block(model, index); }
EXPORT(bool, prepare, bool optimize) { return ln_model_prepare(model, optimize); }
EXPORT(bool, settleLoad, void) { return ln_model_settle(model); }

// ---- Extending the graph

// Where JavaScript writes the inputs of the next added node.
EXPORT(ln_endpoint *, nextInputs, void) {
  static ln_endpoint inputs[LN_MAX_ADDED_INPUTS];
  return inputs;
}

EXPORT(size_t, outputCount, void) { return ln_model_output_count(model); }
EXPORT(bool, addInput, void) { return ln_model_add_input(model); }
EXPORT(bool, addNode, const char *operator_name, size_t input_count, size_t output_count,
       int axis) {
  return ln_model_add_node(model, operator_name, js_nextInputs(), input_count, output_count, axis);
}

// ---- Running

EXPORT(void, feed, size_t input, ln_tensor *tensor) { ln_run_feed(model, input, tensor); }
EXPORT(bool, deferFeed, size_t input, ln_type type, size_t rank) {
  return ln_run_defer_feed(model, input, type, rank, js_nextDims());
}
EXPORT(void, want, size_t output) { ln_run_want_early(model, output); }
EXPORT(void, keep, size_t output, bool with_room) { ln_run_keep(model, output, with_room); }

EXPORT(bool, startFetch, ln_tensor *kept) { return ln_run_start_fetch(model, kept); }
EXPORT(bool, start, bool profile) { return ln_run_start(model, profile); }
EXPORT(ln_step, resume, double milliseconds) { return ln_run_resume(model, milliseconds); }
EXPORT(const ln_tape *, tape, void) { return ln_run_tape(); }
EXPORT(const ln_host_call *, hostCall, void) {
  static ln_host_call call;
  call = ln_run_host_call(model);
  return &call;
}
EXPORT(void, blame, void) { ln_run_blame(model); }
EXPORT(size_t, earlyOutput, void) { return ln_run_early_output(model); }
EXPORT(ln_tensor *, output, size_t output) { return ln_run_output(model, output); }
EXPORT(void, addGpuTime, const void *label, double milliseconds) {
  ln_run_add_gpu_time(model, label, milliseconds);
}
EXPORT(const char *, profile, void) { return ln_run_profile(model); }
EXPORT(void, end, void) { ln_run_end(model); }
