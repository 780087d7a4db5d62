// The public interface of Linnet's engine, which reads an ONNX model and runs it. The embedder is
// the program that calls it: the TypeScript API through wasm/binding, or the native test host.
//
// The life of a model is new, read (any number of times), parse, place the weights, stream them,
// prepare, then any number of runs. Call the engine from one thread; only ln_worker_serve runs on
// others. A function that fails returns false or NULL, and leaves the cause for ln_error_take.
#ifndef LINNET_H
#define LINNET_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// ---- What the embedder defines

// Milliseconds on a clock that never goes back.
double ln_host_now(void);
// Asks idle workers to call ln_worker_serve, and returns without waiting for them.
void ln_host_wake_workers(void);
// Waits for workers, which have about `cycles` of work at most, to change `word` from `seen`. In
// wasm they notify it. It may return early. It may also give up on them and never return: see
// ln_threads_reset.
void ln_host_await_workers(const void *word, unsigned seen, double cycles);
// Writes the elements of an input that ln_run_defer_feed described.
void ln_host_write_feed(size_t input, void *elements);
// Whether the text, which ends in a zero, is one number as strtod reads it, with only white space
// around. The embedder has a parser already, and libc's would add 6 KB to the download.
bool ln_host_parse_number(const char *text, size_t size, double *value);
// Buffers on the GPU, of at least 16 bytes. The engine does not drive the GPU itself: it records
// dispatches on a tape (ln_tape), which the embedder submits. A write takes effect before that.
uint32_t ln_host_create_buffer(size_t bytes);
void ln_host_write_buffer(uint32_t buffer, size_t offset, const void *source, size_t bytes);
// The first `after_commands` of the tape may still use the buffer. Buffers that are created or
// written from here on must wait for those commands too, if the limit on memory is to hold.
void ln_host_destroy_buffer(uint32_t buffer, size_t after_commands);

// ---- Errors

typedef enum {
  LN_OK,
  LN_INVALID_MODEL,
  LN_UNSUPPORTED,
  LN_INVALID_INPUT,
  LN_RUN_FAILED,
  LN_OUT_OF_MEMORY,
  LN_LIMIT,
  LN_LEFT_TO_CPU, // stays within the engine
} ln_status;

// Returns the pending error and clears it. Its message stays until the next failure.
ln_status ln_error_take(void);
const char *ln_error_message(void);

// ---- Memory and threads

// Allocations that would bring the engine's total above `bytes` fail. Returns the old limit.
size_t ln_memory_set_limit(size_t bytes);
size_t ln_memory_in_use(void);

enum { LN_MAX_THREADS = 64 };

// How many threads may share a job, the calling one included. Builds without threads keep 1.
void ln_threads_set_count(unsigned count);
// Takes part in parallel loops as thread `index`, from 1 to count - 1. It returns false when there
// has been no work for a while. It also returns now and then while there is work, and then true.
bool ln_worker_serve(unsigned index);
// Forgets which workers are serving, as after one has died. If a job was given up, a worker may yet
// go on with it: call this, and then ln_run_end, in a copy of the memory that no worker has.
void ln_threads_reset(void);

// ---- Values

enum { LN_MAX_RANK = 16 };

// ONNX's TensorProto.DataType, then the containers.
typedef enum {
  LN_UNDEFINED,
  LN_FLOAT32,
  LN_UINT8,
  LN_INT8,
  LN_UINT16,
  LN_INT16,
  LN_INT32,
  LN_INT64,
  LN_STRING,
  LN_BOOL,
  LN_FLOAT16,
  LN_FLOAT64,
  LN_UINT32,
  LN_UINT64,
  LN_COMPLEX64,
  LN_COMPLEX128,
  LN_BFLOAT16,
  LN_FLOAT8E4M3FN,
  LN_FLOAT8E4M3FNUZ,
  LN_FLOAT8E5M2,
  LN_FLOAT8E5M2FNUZ,
  LN_UINT4,
  LN_INT4,
  LN_FLOAT4E2M1,
  LN_FLOAT8E8M0,
  LN_UINT2,
  LN_INT2,
  LN_FLOAT6E2M3,
  LN_FLOAT6E3M2,
  LN_SEQUENCE, // dims [n]: its elements are ln_tensor pointers, each holding a reference
  LN_MAP,      // dims [2]: like a sequence of two tensors, the keys and the values
  LN_NONE,     // dims [0]: an empty optional; a full one is just its content
  LN_TYPE_COUNT,
} ln_type;

typedef struct ln_tensor ln_tensor;

// The elements of a string tensor point at these. NULL is the empty string.
typedef struct {
  uint32_t size;
  char bytes[]; // UTF-8, followed by a zero that `size` does not count
} ln_string;

// Numbers start unset; strings and the items of containers start as NULL.
ln_tensor *ln_tensor_create(ln_type type, size_t rank, const size_t *dims);
void ln_tensor_release(ln_tensor *tensor);
ln_type ln_tensor_type(const ln_tensor *tensor);
size_t ln_tensor_rank(const ln_tensor *tensor);
const size_t *ln_tensor_dims(const ln_tensor *tensor);
void *ln_tensor_data(const ln_tensor *tensor);

// The engine keeps one byte for each element of a 2- or 4-bit type, and 0 or 1 for a bool. Decode
// turns ONNX's raw_data, written at the start of a tensor's data, into that form. Encode gives the
// raw_data of a 2- or 4-bit tensor as a new uint8 tensor.
void ln_tensor_decode(ln_tensor *tensor);
ln_tensor *ln_tensor_encode(const ln_tensor *tensor);

// ---- Loading

typedef struct ln_model ln_model;

// A model that is only inspected keeps no weights, and can be described but not prepared.
ln_model *ln_model_new(bool inspect_only);
void ln_model_free(ln_model *model);

// Before parse: leaves the operator "domain:Name" to the embedder, even if the engine or the model
// defines it. ONNX's own domain is "ai.onnx".
bool ln_model_add_operator(ln_model *model, const char *key);

// Before read, for a model that may go to the GPU: the engine skips the large weights of the
// model's own file, and streams them like external ones. The embedder keeps their bytes until then.
void ln_model_defer_weights(ln_model *model);
// How many bytes of the file have been skipped so.
size_t ln_model_deferred_bytes(const ln_model *model);

// Takes the next piece of the file. Other weights go straight to their own allocations.
bool ln_model_read(ln_model *model, const void *bytes, size_t size);
// Ends the file and builds the graph.
bool ln_model_parse(ln_model *model);

// JSON, valid from parse until prepare:
//   { irVersion, producerName, producerVersion, domain, modelVersion, docString, graphName,
//     opsets: [[domain, version]], properties: [[key, value]], weightBytes,
//     locations: [the file of each external tensor],
//     inputs: [value], outputs: [value], operators: [{ name, domain, opset, count, supported }],
//     refusal?: why an inspected model would not load; an operator may then have a `reason` too }
// A value is { name, hasDefault?, type }. A type is null if undeclared, or one of
//   { tensor: ln_type, dims: (number | string | null)[] | null }, { sequence: type },
//   { optional: type }, { map: type, key: ln_type }.
const char *ln_model_describe(const ln_model *model);

// A weight that is read after the graph. Its location is "" if it lies in the model's own file.
typedef struct {
  uint64_t offset;
  const char *location;
  size_t size;
  // Where the embedder is to put the next `block_size` bytes of it, while a block is open.
  void *block;
  size_t block_size;
} ln_external;

// NULL past the last one.
const ln_external *ln_model_external(const ln_model *model, size_t index);

typedef struct {
  bool has_float16, has_subgroups, has_byte_dots, clears_workgroups_serially;
  size_t workgroup_bytes, binding_bytes, buffer_bytes;
  double memory_bytes; // that the model may hold there
} ln_gpu_limits;

// Where a tensor with no data on the host lies.
typedef struct {
  uint32_t buffer;
  size_t offset;                  // of its first element, in bytes
  ptrdiff_t strides[LN_MAX_RANK]; // in elements
} ln_gpu_place;
void ln_tensor_find_on_gpu(const ln_tensor *tensor, ln_gpu_place *place);
// A tensor that is not empty, in a buffer that the embedder may fill at once.
ln_tensor *ln_tensor_create_on_gpu(ln_type type, size_t rank, const size_t *dims);
// A tensor that is not empty, in a buffer that another model has filled. When it is released, the
// engine calls ln_host_destroy_buffer.
ln_tensor *ln_tensor_borrow(ln_type type, size_t rank, const size_t *dims,
                            const ln_gpu_place *place, size_t buffer_bytes);

// Before the weights are placed: has the model run on a GPU all that can. One model at a time may.
bool ln_model_use_gpu(ln_model *model, const ln_gpu_limits *limits);

// Before they are placed: keeps a weight on the host, where it is one block that lasts until
// prepare.
void ln_model_pin_weight(ln_model *model, size_t index);
// Chooses each external weight's device, and allocates it there.
bool ln_model_place_weights(ln_model *model);
// After that has failed on the CPU: how much of the weights a GPU with such buffers would take.
double ln_model_streamable_bytes(const ln_model *model, size_t buffer_bytes);

// The embedder opens, fills and closes the blocks of each weight until it has given all its bytes.
bool ln_model_open_block(ln_model *model, size_t index);
bool ln_model_close_block(ln_model *model, size_t index);

bool ln_model_prepare(ln_model *model, bool optimize);
// On the GPU, closing a block and preparing record commands on the tape, as a run does. The
// embedder plays it now and then, and after prepare, and calls this each time.
bool ln_model_settle(ln_model *model);

// ---- Extending a prepared graph, as `generate` does to choose tokens where the logits lie

enum { LN_MAX_ADDED_INPUTS = 4 };

// An input or an output of the model, by its number.
typedef struct {
  bool is_output;
  size_t index;
} ln_endpoint;

// Includes the outputs that were added after parse. Prepare adds one to a decoder whose rotary
// tables depend on the length of the text; see graph/length_switches.c.
size_t ln_model_output_count(const ln_model *model);
// These two number what they add after the model's other inputs and outputs. They may be called
// while a run is paused. A run executes an added node only if it wants one of its outputs.
bool ln_model_add_input(ln_model *model);
// The operator is one of ONNX's newest opset or of the engine's own. It has one attribute, `axis`.
bool ln_model_add_node(ln_model *model, const char *operator_name, const ln_endpoint *inputs,
                       size_t input_count, size_t output_count, int axis);

// ---- Running

// Inputs and outputs are numbered as in the description. A run goes: feed, want, start, resume
// until done, output, end. Call ln_run_end after any failure too, or to cancel.

// A string of `size` unset bytes for a feed. It lives until the run ends.
ln_string *ln_run_new_string(ln_model *model, size_t size);
// Takes over the caller's reference. Operators check what they get; the declared type and shape
// are for the embedder to check.
void ln_run_feed(ln_model *model, size_t input, ln_tensor *tensor);
// For a run on the CPU: the engine asks for these numbers when a node is about to read them, or
// before ln_run_resume returns to wait. So a feed is read while it is in cache, its memory serves
// the next, and one whose shape alone matters is never copied.
bool ln_run_defer_feed(ln_model *model, size_t input, ln_type type, size_t rank,
                       const size_t *dims);
// Asks for an output. The run executes only the nodes that the wanted outputs depend on.
void ln_run_want(ln_model *model, size_t output);
// The same, but the engine may hand a large output over as soon as no node needs it, so that the
// rest of the run can reuse its memory; see LN_STEP_EARLY_OUTPUT.
void ln_run_want_early(ln_model *model, size_t output);
// Asks for an output that stays where it is: on its device, and perhaps strided. The embedder may
// hold a reference to it past the run, unless it is of strings, and feed it to later runs. With
// `with_room`, a KV cache gets spare capacity to be appended to in place; see ops/growth.h.
void ln_run_keep(ln_model *model, size_t output, bool with_room);

bool ln_run_start(ln_model *model, bool profile);
// Starts a run that executes no node, and only brings a kept tensor to the host as its output 0.
bool ln_run_start_fetch(ln_model *model, ln_tensor *kept);

// Why ln_run_resume has returned. After the last four, the embedder resumes the run.
typedef enum {
  LN_STEP_FAILED,
  LN_STEP_DONE,
  LN_STEP_PAUSED,       // its time slice is over
  LN_STEP_GPU_WAIT,     // submit ln_run_tape, and wait for its downloads
  LN_STEP_HOST_CALL,    // compute the operator of ln_run_host_call
  LN_STEP_EARLY_OUTPUT, // copy the output that ln_run_early_output names
} ln_step;

// Runs nodes until all are done or about `milliseconds` have passed, which may be infinity.
ln_step ln_run_resume(ln_model *model, double milliseconds);

// Work counts in units of 1,024 multiply-adds. The limit, 8.6 billion multiply-adds, takes a slow
// phone under half a second, and systems reset a GPU that is busy for about two. The embedder keeps
// each submission within it, and the engine each dispatch, unless one workgroup alone is over it.
typedef enum { LN_WORK_UNIT = 1024, LN_MOST_WORK = 1 << 23 } ln_work_limit;

// One compute dispatch. On the tape it is followed by its ln_fields and ln_bindings; see
// device/gpu/dispatch.h. `label` identifies its node, and `uniforms` is a byte offset into the
// tape's.
typedef struct {
  uint32_t label, workgroups, work, uniforms, field_count, binding_count, shader;
} ln_command;

// A readback from a GPU buffer into the engine's memory.
typedef struct {
  uint32_t buffer, offset, bytes;
  void *target;
} ln_download;

typedef struct {
  const uint32_t *commands;
  size_t command_words;
  const uint32_t *uniforms;
  size_t uniform_words;
  const ln_download *downloads;
  size_t download_count;
  uint32_t is_partial; // more commands follow, so the embedder need not wait for these
  // The one download is the shaders' fault report, which is all zeros unless the run should fail.
  uint32_t is_only_report;
} ln_tape;

// The GPU work that has been recorded: commands to execute in order, and downloads to do after
// them.
const ln_tape *ln_run_tape(void);

// A node whose operator the embedder computes; see ln_model_add_operator. The embedder puts a new
// reference in each wanted output. Inputs are in row-major order, or NULL where the node omits one.
typedef struct {
  const char *key;
  ln_tensor *const *inputs;
  size_t input_count;
  ln_tensor **outputs;
  size_t output_count;
  const bool *wanted;
  const struct ln_attribute *attributes; // see ops/attribute.h
  size_t attribute_count;
} ln_host_call;

ln_host_call ln_run_host_call(const ln_model *model);
// For an embedder whose operator has failed: sets an error whose message only names the node.
void ln_run_blame(const ln_model *model);

// The number of an output that is final already. It is freed when the run is resumed, which goes on
// with the same time slice.
size_t ln_run_early_output(const ln_model *model);

// That early output, or any other wanted one of a finished run, which lives until the run ends. It
// is in row-major order unless it is kept.
ln_tensor *ln_run_output(const ln_model *model, size_t output);
// JSON of a profiled run, in order of first execution; shapes are those of that execution:
//   [{ name, operator, device, kernel, calls, milliseconds, inputs: [dims | null], outputs: [...]
//   }]
const char *ln_run_profile(ln_model *model);
// Before ln_run_profile: adds the GPU time of the commands with this label to their node.
void ln_run_add_gpu_time(ln_model *model, const void *label, double milliseconds);
void ln_run_end(ln_model *model);

#endif
