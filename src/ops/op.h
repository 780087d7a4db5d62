// What an operator is, and what it is given. docs/adding-an-operator.md walks through one.
#ifndef LN_OPS_OP_H
#define LN_OPS_OP_H

#include "device/call.h"
#include "ops/attribute.h"
#include "ops/traits.h"

// ---- One execution of one node

typedef struct ln_epilogue ln_epilogue;

struct ln_call {
  ln_workspace workspace; // first, as device/call.h requires
  // Omitted optional inputs are NULL, up to the length of the signature at least. Inputs are
  // checked against the signature, and are dense unless the operator's flags say otherwise.
  ln_tensor **in;
  // Set through ln_output and its like. The evaluator owns these, after a failure too.
  ln_tensor **out;
  size_t input_count, output_count;
  // What `configure` filled in. Only an LN_STATEFUL operator changes it in a run.
  void *params;
  int opset;   // the version that the model imports of the operator's domain
  int variant; // from the table row

  // Where new strings go.
  ln_arena *strings;
  // Bits of the outputs whose type the operator has stated itself, when its inputs were widened.
  uint32_t keep_type;
  // What a pass has fused onto the operator's result, or NULL; see ops/epilogue.h.
  const ln_epilogue *epilogue;
  size_t operand_count; // its operands, which follow the inputs in `in`

  // For operators with subgraphs; see ln_enter.
  size_t entries;     // how often this execution has entered a subgraph so far
  ln_tensor *results; // a sequence: the outputs of the subgraph that has just finished
  // The results that it only hands on. They may be strided, and on any device.
  size_t first_passed, passed_count;
  ln_tensor *state; // the operator's own, kept until the execution ends

  // The evaluator's.
  const bool *wanted;
  bool is_returned;   // an output is one of the model's, or only moves on its way there
  bool is_kept;       // the same, for an output that the user keeps
  bool reserves_room; // that output may be given spare capacity; see ops/growth.h
  ln_tensor *arguments;
  const ln_body *next_body;
  bool declined;
};

// A fault in the values at hand. The evaluator adds the node's name and operator.
#define ln_reject(...) ln_fail(LN_RUN_FAILED, __VA_ARGS__)

// Whether anything reads this output. Making one that is unwanted, or that the node lacks, is
// harmless.
static inline bool ln_wants(const ln_call *call, size_t output) {
  return output < call->output_count && call->wanted[output];
}

// Each of these returns NULL once an error is set. What they return belongs to the evaluator, so
// an operator that fails just returns false.

// A dense output with unset numbers, on the call's device. device/call.h has temporaries.
ln_tensor *ln_output(ln_call *call, size_t index, ln_type type, const ln_shape *shape);
// Makes a new reference, or NULL from a failed call, an output. Replaces an earlier one.
ln_tensor *ln_output_take(ln_call *call, size_t index, ln_tensor *tensor);
// An output that is `tensor` itself.
ln_tensor *ln_output_share(ln_call *call, size_t index, ln_tensor *tensor);
// The output of ln_result_like: it may be `input` itself.
ln_tensor *ln_output_in_place(ln_call *call, size_t index, ln_tensor *input);

// For the rare cases that an LN_ON_ANY_DEVICE operator computes with loops of its own. Return false
// if this does: the evaluator then starts the node on the CPU.
static inline bool ln_require_cpu(const ln_call *call) {
  return ln_require_support(ln_call_device(call) == LN_CPU);
}

// Runs a subgraph once the operator returns true, on a new reference to a sequence of arguments.
// The operator is then called again, with `results` set and `entries` one higher.
bool ln_enter(ln_call *call, const ln_body *body, ln_tensor *arguments);
// For a fused operator that cannot take these inputs: runs the nodes that it replaced instead.
bool ln_decline(ln_call *call);

// ---- Reading small inputs and checking shapes. Each fails with a message that uses `name`.

// Element `index` of a dense tensor of any LN_CONVERTIBLE type.
int64_t ln_int_at(const ln_tensor *tensor, size_t index);
double ln_float_at(const ln_tensor *tensor, size_t index);

// The only element of a tensor of any rank. NULL leaves `*value` at its default.
bool ln_read_int(const ln_tensor *tensor, const char *name, int64_t *value);
bool ln_read_float(const ln_tensor *tensor, const char *name, double *value);
// A list of dims.
bool ln_read_shape(const ln_tensor *tensor, const char *name, ln_shape *shape);
// Turns an axis in [-rank, rank) into one in [0, rank).
bool ln_resolve_axis(int64_t axis, size_t rank, size_t *resolved);
// A list of distinct axes, resolved and in the order given. NULL is the empty list.
bool ln_read_axes(const ln_tensor *tensor, size_t rank, size_t axes[LN_MAX_RANK], size_t *count);

// These accept NULL, an omitted input.
bool ln_expect_rank(const ln_tensor *tensor, const char *name, size_t lowest, size_t highest);
bool ln_expect_shape(const ln_tensor *tensor, const char *name, const ln_shape *shape);
bool ln_expect_count(const ln_tensor *tensor, const char *name, size_t count);
bool ln_expect_type(const ln_tensor *tensor, const char *name, ln_types types);

// Whether two tensors have the same type to the model, in whichever form they hold half floats.
bool ln_expect_same_type(const ln_tensor *tensor, const char *name, const ln_tensor *other);

// ---- The table

typedef enum {
  LN_ONNX,
  LN_ML,
  LN_PREVIEW,
  LN_TRAINING,
  LN_MICROSOFT,
  LN_FUSED,  // made by passes; a model cannot name these
  LN_HOSTED, // the embedder's, whatever the model calls their domain; see ops/hosted.h
  LN_DOMAIN_COUNT,
} ln_domain;

enum {
  // The evaluator converts inputs of LN_FLOATS types up. Outputs of that wider type are then to the
  // model what the first such input was; see ops/half_precision.h. Packed inputs stay as they are.
  // With
  // neither these flags nor LN_MOVES, an operator is given half floats rounded to their own type.
  LN_WIDEN_HALF_FLOATS = 1 << 0, // float16 and bfloat16 become float32
  LN_WIDEN_FLOATS = 1 << 1,      // all become float64, so that a rare operator is written once
  // Results differ from run to run, so the node is never folded or merged.
  LN_STATEFUL = 1 << 2,
  // It applies `epilogue`, which a pass gives it only where its result is known to be float32,
  // which may stand for a half.
  LN_TAKES_EPILOGUE = 1 << 3,
  // It only selects and copies elements, so half floats come in either form, all in the same one.
  LN_MOVES = 1 << 4,
  // It reaches the elements of inputs and outputs only through jobs and ln_tensor_copy, but for
  // those `on_host`, and changes nothing before its last job. So it can run on the GPU, and start
  // again on the CPU if the GPU does not support one of its jobs.
  LN_ON_ANY_DEVICE = 1 << 5,
  LN_READS_SHAPE_ONLY = 1 << 6,
};

enum { LN_LATEST = UINT8_MAX, LN_ANY_NUMBER = UINT8_MAX };

// Sets of inputs.
#define LN_INPUT(index) (UINT32_C(1) << (index))
#define LN_FIRST_INPUT LN_INPUT(0)
#define LN_ALL_INPUTS UINT32_MAX

// Defines a signature that is too long to read as a string, by the names of its inputs, in order:
//   LN_SIGNATURE(conv_inputs, [X] = 'T', [WEIGHTS] = 'T', [BIAS] = LN_OPTIONAL('T'));
#define LN_SIGNATURE(name, ...) static const char name[] = {__VA_ARGS__, '\0'}
enum { LN_OPTIONAL_BIT = 0x80 };
#define LN_OPTIONAL(letter) ((char)((letter) | LN_OPTIONAL_BIT))

typedef struct {
  const char *name;
  uint8_t since, until; // the opsets of its domain that this row serves
  uint8_t outputs;      // at most; 0 means 1
  uint8_t domain;
  uint8_t variant; // lets one function serve several rows
  uint16_t flags, params_size;
  uint8_t id, traits; // for the passes; see ops/traits.h
  // One letter for each input. Those after `|` may be omitted, and `+` repeats the last one.
  //   T, U  one of `types` or `second_types`; inputs with the same letter have the same type
  //   l int64    i int32 or int64    b bool    f float32    x any of LN_FLOATS    q int8 or uint8
  //   n any of LN_CONVERTIBLE    a any tensor    s sequence    * anything
  const char *inputs;
  ln_types types, second_types;
  // The inputs that may be strided. LN_ALL_INPUTS covers any number of them.
  uint32_t strided;
  // The same for those whose half floats come in the form that they have: tables, caches,
  // arguments.
  uint32_t as_found;
  // Of an LN_ON_ANY_DEVICE operator: the inputs whose elements it reads itself, such as axes.
  uint32_t on_host;
  // Attributes that later opsets made inputs, by name and apart by spaces. The loader turns them
  // into constant inputs 1, 2 and so on, so that operators and passes know only the newer form.
  const char *promoted;

  bool (*run)(ln_call *call);
  // Reads and checks attributes once, at load, into zeroed params. May be NULL.
  bool (*configure)(ln_config *config, void *params);
  // Called at load with only the constant inputs set, unchecked but for their types. To replace
  // input i with an LN_PACKED form, it makes that output i. `run` must take both forms. For the
  // GPU that form is a plain tensor of the host, perhaps strided, so that the CPU can step in.
  bool (*pack)(ln_call *call);
} ln_op;

// A row: its name, opsets, signature and function, then any other fields by name.
#define LN_ROW(op_name, first, last, signature, ...)                                               \
  {.name = #op_name, .since = (first), .until = (last), .inputs = (signature), .run = __VA_ARGS__}
// A build for certain models has its own form of this; see wasm/tailor/rows.h.
#ifndef LN_OP
#define LN_OP LN_ROW
#endif
// The fields for a `configure` function and its params.
#define LN_PARAMS(type, function) .params_size = sizeof(type), .configure = (function)

typedef struct {
  const ln_op *rows;
  size_t count;
} ln_op_family;

// Defines a file's table. Its name is listed in ops/families.h.
#define LN_FAMILY(family, ...)                                                                     \
  static const ln_op family##_rows[] = {__VA_ARGS__};                                              \
  const ln_op_family ln_##family##_ops = {family##_rows, LN_COUNT_OF(family##_rows)}

#endif
