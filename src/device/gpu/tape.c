// The tape: the list of dispatches, and then downloads, that the embedder is to submit to the GPU.
//
// A run hands the tape over whenever it needs a result, and also whenever the tape is full. That
// second kind is a partial tape: the embedder submits it without waiting, so the GPU works while
// the rest of the run is recorded. The run can be aborted between any two tapes.
#include <string.h>

#include "device/gpu/gpu.h"
#include "device/gpu/tuning.h"

enum {
  // Few enough that the GPU starts early, and enough that a submission's own cost is small.
  MOST_DISPATCHES = 64,
  // The first run waits for its shaders, which compile side by side if they are on one tape.
  MOST_DISPATCHES_AT_FIRST = 2048,
  MOST_CHECKS = 4096,
  MOST_UPLOADED_BYTES = 256 << 20,
  // Of a limit on memory, the uniforms take one part in so many; see wasm/api/gpu/adapter.ts.
  UNIFORMS_SHARE = 256,
  IDLE_RUNS = 4,
};

// As check.wgsl writes it.
typedef struct {
  uint32_t reports, check;
  int64_t value;
} fault;

ln_gpu_tape_state ln_gpu_tape = {.number = 1};

static bool hold(ln_tensor *tensor) {
  ln_tensor **slot = LN_PUSH(&ln_gpu_tape.held, ln_tensor *);
  if (slot) *slot = ln_tensor_retain(tensor);
  return slot;
}

// Fills `target`, a dense tensor of the host, with the bytes from `first` on in `source`.
static bool download(ln_tensor *target, ln_tensor *source, int64_t first) {
  size_t offset;
  const ln_gpu_buffer *buffer = ln_gpu_buffer_of(source, &offset);
  if (!buffer || !hold(source) || !hold(target)) return false;
  ln_download *added = LN_PUSH(&ln_gpu_tape.downloads, ln_download);
  if (!added) return false;
  *added = (ln_download){buffer->id, (uint32_t)((int64_t)offset + first),
                         (uint32_t)ln_tensor_bytes(target), target->data};
  return true;
}

// Fetches all the bytes that the elements reach over, and views them as the tensor does.
static ln_tensor *fetch_reach(ln_tensor *tensor) {
  ln_reach reach = ln_reach_of_tensor(tensor);
  int64_t size = (int64_t)ln_type_size(tensor->type);
  ln_tensor *whole =
      ln_tensor_new(tensor->type, LN_SHAPE((size_t)((reach.end - reach.begin) / size)));
  ln_tensor *view = NULL;
  if (whole && download(whole, tensor, reach.begin)) {
    ptrdiff_t strides[LN_MAX_RANK];
    ln_tensor_strides(tensor, strides);
    whole->stands_for = tensor->stands_for;
    view = ln_tensor_view(whole, &tensor->shape, strides, (ptrdiff_t)(-reach.begin / size));
  }
  ln_tensor_release(whole);
  return view;
}

ln_tensor *ln_gpu_fetch(ln_tensor *tensor) {
  // Gaps that cost less to fetch than a dispatch would to close.
  enum { FREE_GAP_BYTES = 64 * 1024 };
  ln_reach reach = ln_reach_of_tensor(tensor);
  if (reach.end - reach.begin <= (int64_t)ln_tensor_bytes(tensor) + FREE_GAP_BYTES)
    return fetch_reach(tensor);
  ln_tensor *dense = ln_tensor_dense(tensor);
  if (!dense) return ln_error_drop(LN_LEFT_TO_CPU) ? fetch_reach(tensor) : NULL;
  ln_tensor *fetched = fetch_reach(dense);
  ln_tensor_release(dense);
  return fetched;
}

ln_tensor *ln_gpu_add_check(const char *format, size_t bound) {
  ln_gpu_tape_state *tape = &ln_gpu_tape;
  if (!tape->fault) {
    ln_tensor *words = ln_tensor_new(LN_UINT32, LN_SHAPE(sizeof(fault) / sizeof(uint32_t)));
    if (!words) return NULL;
    memset(words->data, 0, sizeof(fault));
    if (download(words, words, 0)) tape->fault = words;
    ln_tensor_release(words);
  }
  ln_gpu_check *check = tape->fault ? LN_PUSH(&tape->checks, ln_gpu_check) : NULL;
  if (!check) return NULL;
  *check = (ln_gpu_check){tape->label, format, bound};
  return tape->fault;
}

bool ln_gpu_has_work(void) {
  return ln_gpu_tape.dispatches || ln_gpu_tape.downloads.count || ln_gpu_tape.is_partial;
}

bool ln_gpu_is_full(void) {
  double uniform_bytes = (double)(ln_gpu_tape.uniforms.count * sizeof(uint32_t));
  return ln_gpu_tape.dispatches >= (ln_gpu_tape.run ? MOST_DISPATCHES : MOST_DISPATCHES_AT_FIRST) ||
         ln_gpu_tape.work >= LN_MOST_WORK ||
         uniform_bytes >= ln_gpu.memory_bytes / UNIFORMS_SHARE ||
         ln_gpu_tape.uploaded_bytes >= MOST_UPLOADED_BYTES;
}

const ln_tape *ln_gpu_show_tape(void) {
  static ln_tape shown;
  ln_gpu_tape_state *tape = &ln_gpu_tape;
  // The shaders' fault report can wait for a later download, and anything else cannot. Uploads are
  // waited for too, because the driver holds a copy of them until then.
  tape->is_partial = ln_gpu_is_full() && !tape->is_loading &&
                     tape->downloads.count == (tape->fault != NULL) &&
                     tape->checks.count < MOST_CHECKS && tape->uploaded_bytes < MOST_UPLOADED_BYTES;
  shown = (ln_tape){.commands = tape->commands.items,
                    .command_words = tape->commands.count,
                    .uniforms = tape->uniforms.items,
                    .uniform_words = tape->uniforms.count,
                    .downloads = tape->downloads.items,
                    .download_count = tape->is_partial ? 0 : tape->downloads.count,
                    .is_partial = tape->is_partial,
                    .is_only_report = tape->fault && tape->downloads.count == 1};
  return &shown;
}

static void clear_commands(void) {
  ln_gpu_tape_state *tape = &ln_gpu_tape;
  tape->commands.count = tape->uniforms.count = 0;
  tape->dispatches = tape->work = 0;
  tape->number++;
}

static void rewind_tape(void) {
  ln_gpu_tape_state *tape = &ln_gpu_tape;
  while (tape->held.count)
    ln_tensor_release(LN_ITEMS(&tape->held, ln_tensor *)[--tape->held.count]);
  tape->downloads.count = tape->checks.count = 0;
  tape->uploaded_bytes = 0;
  tape->fault = NULL;
  tape->is_partial = false;
  clear_commands();
}

bool ln_gpu_settle(const void **label) {
  if (ln_gpu_tape.is_partial) {
    clear_commands();
    return true;
  }
  const fault *found = ln_gpu_tape.fault ? ln_gpu_tape.fault->data : NULL;
  bool sound = !found || found->check - 1 >= ln_gpu_tape.checks.count;
  if (!sound) {
    const ln_gpu_check *check = &LN_ITEMS(&ln_gpu_tape.checks, ln_gpu_check)[found->check - 1];
    *label = check->label;
    ln_error_set(LN_RUN_FAILED, check->format, (long long)found->value, check->bound);
  }
  rewind_tape();
  return sound;
}

void ln_gpu_end_run(void) {
  rewind_tape();
  ln_gpu_tape.run++;
  ln_gpu_trim(IDLE_RUNS);
}

bool ln_gpu_open(const ln_gpu_limits *limits) {
  ln_gpu = *limits;
  ln_gpu.binding_bytes -= ln_gpu.binding_bytes % LN_BINDING_ALIGNMENT;
  ln_tuning = ln_tuning_for(limits);
  ln_gpu_tape.is_loading = true;
  return true;
}

void ln_gpu_close(void) {
  ln_gpu_tape_state *tape = &ln_gpu_tape;
  rewind_tape();
  ln_gpu_trim(0);
  ln_vector *vectors[] = {&tape->commands, &tape->uniforms, &tape->downloads, &tape->held,
                          &tape->checks};
  for (size_t i = 0; i < LN_COUNT_OF(vectors); i++) ln_vector_clear(vectors[i]);
}
