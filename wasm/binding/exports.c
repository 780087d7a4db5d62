// What JavaScript calls, and what it provides. Each instance of the module holds one model.
// wasm/api/engine.ts declares the same functions.
#include "core/tensor.h"
#include "device/cpu/move/convert.h"
#include "device/device.h"
#include "ops/movement/parts.h"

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
IMPORT(writeBuffer) void js_write_buffer(uint32_t buffer, const void *source, size_t bytes);
IMPORT(destroyBuffer) void js_destroy_buffer(uint32_t buffer, size_t after_commands);

void ln_host_write_feed(size_t input, void *elements) { js_write_feed(input, elements); }
bool ln_host_parse_number(const char *text, size_t size, double *value) {
  return js_parse_number(text, size, value);
}
uint32_t ln_host_create_buffer(size_t bytes) { return js_create_buffer(bytes); }
void ln_host_write_buffer(uint32_t buffer, const void *source, size_t bytes) {
  js_write_buffer(buffer, source, bytes);
}
void ln_host_destroy_buffer(uint32_t buffer, size_t after_commands) {
  js_destroy_buffer(buffer, after_commands);
}
double ln_host_now(void) { return js_now(); }
void ln_host_wake_workers(void) { js_wake_workers(); }
void ln_host_await_workers(const void *word, unsigned seen, double cycles) {
  js_await_workers(word, seen, cycles);
}

void *sbrk(intptr_t increment);

static ln_model *model;

// ---- Errors, memory and threads

EXPORT(ln_status, takeError, void) { return ln_error_take(); }
EXPORT(const char *, errorMessage, void) { return ln_error_message(); }
EXPORT(void, limitMemory, size_t bytes) { ln_memory_set_limit(bytes); }
EXPORT(void *, heapEnd, void) { return sbrk(0); }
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
EXPORT(const ln_gpu_place *, tensorPlace, const ln_tensor *tensor) {
  static ln_gpu_place place;
  ln_tensor_find_on_gpu(tensor, &place);
  return &place;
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

// Trades a tensor for a view of its first part along an axis.
EXPORT(ln_tensor *, shortenTensor, ln_tensor *tensor, size_t axis, size_t length) {
  ln_tensor *view = ln_tensor_range(tensor, axis, 0, length);
  ln_tensor_release(tensor);
  return view;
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
EXPORT(bool, read, const void *bytes, size_t size) { return ln_model_read(model, bytes, size); }
EXPORT(bool, parse, void) { return ln_model_parse(model); }
EXPORT(const char *, describe, void) { return ln_model_describe(model); }
EXPORT(const ln_external *, external, size_t index) { return ln_model_external(model, index); }

EXPORT(bool, useGpu, bool has_float16, bool has_subgroups, bool has_byte_dots,
       size_t workgroup_bytes, size_t binding_bytes, size_t buffer_bytes, double memory_bytes) {
  return ln_model_use_gpu(model, &(ln_gpu_limits){has_float16, has_subgroups, has_byte_dots,
                                                  workgroup_bytes, binding_bytes, buffer_bytes,
                                                  memory_bytes});
}

EXPORT(bool, prepare, bool optimize) { return ln_model_prepare(model, optimize); }

// ---- Running

EXPORT(void, feed, size_t input, ln_tensor *tensor) { ln_run_feed(model, input, tensor); }
EXPORT(bool, promiseFeed, size_t input, ln_type type, size_t rank) {
  return ln_run_promise_feed(model, input, type, rank, js_nextDims());
}
EXPORT(void, want, size_t output) { ln_run_want_early(model, output); }
EXPORT(void, keep, size_t output, bool with_room) { ln_run_keep(model, output, with_room); }

EXPORT(bool, sample, size_t output, float temperature, size_t top_k, float top_p, float penalty,
       float random, ln_tensor *seen) {
  return ln_run_want_token(model, output,
                           &(ln_token_choice){temperature, top_k, top_p, penalty, random}, seen);
}

EXPORT(bool, startFetch, ln_tensor *kept) { return ln_run_start_fetch(model, kept); }
EXPORT(bool, start, bool profile) { return ln_run_start(model, profile); }
EXPORT(ln_step, resume, double milliseconds) { return ln_run_resume(model, milliseconds); }
EXPORT(const ln_tape *, tape, void) { return ln_run_tape(); }
EXPORT(const ln_question *, question, void) {
  static ln_question asked;
  asked = ln_run_question(model);
  return &asked;
}
EXPORT(void, blame, void) { ln_run_blame(model); }
EXPORT(size_t, offer, void) { return ln_run_offer(model); }
EXPORT(ln_tensor *, output, size_t output) { return ln_run_output(model, output); }
EXPORT(void, addGpuTime, const void *label, double milliseconds) {
  ln_run_add_gpu_time(model, label, milliseconds);
}
EXPORT(const char *, profile, void) { return ln_run_profile(model); }
EXPORT(void, end, void) { ln_run_end(model); }
