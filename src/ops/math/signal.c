// DFT and STFT by a fast Fourier transform, the cosine windows, and MelWeightMatrix. All are
// computed in float64, on the CPU.
#include <math.h>
#include <string.h>

#include "core/threads.h"
#include "device/cpu/signal/kernels/fft.h"
#include "device/jobs/reduce.h"
#include "ops/math/wide.h"

// ---- DFT and STFT

typedef struct {
  int64_t axis;
  bool inverse, one_sided;
} fourier_params;

enum { DFT, STFT };

static bool configure_fourier(ln_config *config, void *params) {
  *(fourier_params *)params = (fourier_params){
      .axis = config->opset < 20 ? ln_attr_int(config, "axis", 1) : -2,
      .inverse = config->variant == DFT && ln_attr_int(config, "inverse", 0),
      .one_sided = ln_attr_int(config, "onesided", config->variant == STFT),
  };
  return true;
}

// Each line of the input gives `frames` transforms, which start `step` samples apart.
typedef struct {
  ln_lines lines;
  size_t parts; // numbers in a sample: 1 if real, 2 if complex
  size_t frames, step;
  const double *window; // or NULL
  bool for_phases;      // a spectrogram of a real signal
  // Set by run_transforms.
  const double *input;
  double *output;
  size_t bins;
  bool inverse, to_real;
  ln_fft fft;
} transforms;

// An inverse transform is the forward one between conjugates.
static void load_frame(const transforms *job, size_t index, ln_complex *frame) {
  size_t length = job->fft.length, inner = job->lines.inner, outer = index / inner;
  size_t first = outer / job->frames * job->lines.length + outer % job->frames * job->step;
  size_t count = ln_min(job->lines.length, job->to_real ? length / 2 + 1 : length);
  memset(frame, 0, length * sizeof *frame);
  for (size_t i = 0; i < count; i++) {
    const double *sample = job->input + ((first + i) * inner + index % inner) * job->parts;
    double imaginary = job->parts == 2 ? sample[1] : 0;
    if (job->to_real && i) frame[length - i] = (ln_complex){sample[0], imaginary};
    frame[i] = (ln_complex){sample[0], job->inverse ? -imaginary : imaginary};
    if (job->window) frame[i] *= job->window[i];
  }
}

// The first and middle bins of a real signal are real, so if negative their angle is pi. PyTorch
// exports atan2 in a form that gives -pi unless the imaginary part is above 0, which audibly harms
// vocoders. This part is too small to change the bin's size even in float64.
static ln_complex above_branch_cut(double real) {
  return (ln_complex){real, real < 0 && isfinite(real) ? real * -0x1p-54 : 0};
}

static void transform_frames(const void *context, size_t begin, size_t end, void *scratch) {
  const transforms *job = context;
  ln_complex *work = scratch;
  ln_lines lines = {.outer = 0, .length = job->bins, .inner = job->lines.inner};
  size_t parts = job->to_real ? 1 : 2;
  double share = 1 / (double)job->fft.length;
  ln_complex scale = job->inverse ? (ln_complex){share, -share} : (ln_complex){1, 1};
  for (size_t index = begin; index < end; index++) {
    load_frame(job, index, work);
    const ln_complex *spectrum = ln_fft_run(&job->fft, work);
    for (size_t i = 0, at = ln_line_start(lines, index); i < job->bins; i++, at += lines.inner) {
      ln_complex value = spectrum[i] * scale;
      if (job->for_phases && (!i || 2 * i == job->fft.length)) value = above_branch_cut(value[0]);
      job->output[at * parts] = value[0];
      if (parts == 2) job->output[at * parts + 1] = value[1];
    }
  }
}

// The output is `shape` with the bins at `axis`, and then an axis for their parts.
static bool run_transforms(ln_call *call, transforms *job, size_t length, ln_shape shape,
                           size_t axis) {
  const fourier_params *params = call->params;
  if (job->parts != 1 && job->parts != 2) {
    return ln_reject("the signal has shape %s, expected a last dimension of 1 or 2",
                     LN_SHOW(&call->in[0]->shape));
  }
  job->inverse = params->inverse;
  job->to_real = params->inverse && params->one_sided;
  shape.dims[axis] = job->bins = params->one_sided && !params->inverse ? length / 2 + 1 : length;
  shape.dims[shape.rank++] = job->to_real ? 1 : 2;
  ln_tensor *output = ln_output(call, 0, LN_FLOAT64, &shape);
  if (!output || !output->count) return output;
  job->input = call->in[0]->data;
  job->output = output->data;
  ln_complex *tables = ln_scratch(call, ln_fft_plan(&job->fft, length), sizeof *tables);
  size_t count = job->lines.outer * job->frames * job->lines.inner;
  uint64_t cost = (uint64_t)job->fft.size * 50;
  size_t work_bytes = ln_size_mul(job->fft.size, 2 * sizeof *tables);
  ln_complex *work = tables ? ln_alloc(work_bytes, 1) : NULL;
  if (!work) return false;
  ln_fft_prepare(&job->fft, tables, work);
  ln_free(work);
  return ln_parallel_with_scratch(count, cost, transform_frames, job, work_bytes);
}

// A size of at least `lowest`. NULL gives the fallback.
static bool read_size(const ln_tensor *tensor, const char *name, int64_t fallback, int lowest,
                      size_t *size) {
  int64_t value = fallback;
  if (!ln_read_int(tensor, name, &value)) return false;
  if (value < lowest)
    return ln_reject("%s is %lld, expected %d or more", name, (long long)value, lowest);
  ln_shape checked = {0};
  *size = (size_t)value;
  return ln_shape_push(&checked, value);
}

static bool dft(ln_call *call) {
  const fourier_params *params = call->params;
  ln_shape shape = call->in[0]->shape;
  int64_t given = params->axis;
  size_t axis, length;
  if (!ln_read_int(call->in[2], "axis", &given) || !ln_resolve_axis(given, shape.rank, &axis)) {
    return false;
  }
  if (axis == --shape.rank)
    return ln_reject("the last axis is not a signal: it holds the parts of numbers");
  int64_t samples = (int64_t)shape.dims[axis];
  transforms job = {ln_lines_of(&shape, axis, axis + 1), shape.dims[shape.rank], .frames = 1};
  if (params->inverse && params->one_sided) samples = 2 * (samples - 1);
  return read_size(call->in[1], "dft_length", samples, 1, &length) &&
         run_transforms(call, &job, length, shape, axis);
}

static bool stft(ln_call *call) {
  const ln_tensor *signal = call->in[0], *window = call->in[2];
  const size_t *dims = signal->shape.dims;
  // PyTorch's exporter leaves the last axis of a real signal out.
  if (!ln_expect_rank(signal, "signal", 2, 3)) return false;
  transforms job = {{.outer = dims[0], .length = dims[1], .inner = 1},
                    signal->shape.rank == 3 ? dims[2] : 1};
  size_t length;
  if (!read_size(call->in[1], "frame_step", 0, 1, &job.step) ||
      !read_size(call->in[3], "frame_length", (int64_t)(window ? window->count : dims[1]), 1,
                 &length) ||
      !ln_expect_shape(window, "window", LN_SHAPE(length))) {
    return false;
  }
  if (length > dims[1])
    return ln_reject("a frame of %zu samples is longer than the signal of %zu", length, dims[1]);
  job.frames = (dims[1] - length) / job.step + 1;
  job.for_phases = job.parts == 1;
  job.window = window ? window->data : NULL;
  return run_transforms(call, &job, length, *LN_SHAPE(dims[0], job.frames, 0), 2);
}

// ---- Windows and filters

typedef struct {
  ln_type type;
  bool periodic;
  double terms[3]; // of a window: its constant, and the weights of its two cosines
} table_params;

enum { HANN, HAMMING, BLACKMAN };

static bool configure_table(ln_config *config, void *memory) {
  static const double terms[][3] = {{0.5, 0.5}, {25.0 / 46, 21.0 / 46}, {0.42, 0.5, 0.08}};
  table_params *params = memory;
  params->type = ln_attr_type(config, "output_datatype", LN_FLOAT32, LN_NUMBERS);
  params->periodic = ln_attr_int(config, "periodic", 1);
  memcpy(params->terms, terms[config->variant], sizeof params->terms);
  if (config->variant == HAMMING && config->opset >= 29) {
    params->terms[0] = ln_attr_float(config, "alpha", 0.54F);
    params->terms[1] = ln_attr_float(config, "beta", 0.46F);
  }
  return true;
}

static bool cosine_window(ln_call *call) {
  const table_params *params = call->params;
  const double *term = params->terms;
  size_t size;
  if (!read_size(call->in[0], "size", 0, 0, &size)) return false;
  ln_tensor *window = ln_temporary(call, LN_FLOAT64, LN_SHAPE(size));
  for (size_t i = 0; window && i < size; i++) {
    double angle = 6.283185307179586 * (double)i / (double)(size - !params->periodic);
    ((double *)window->data)[i] = term[0] - term[1] * cos(angle) + term[2] * cos(2 * angle);
  }
  return ln_output_converted(call, 0, window, params->type);
}

static bool mel_weight_matrix(ln_call *call) {
  size_t bands, length, rate;
  double low, high;
  if (!read_size(call->in[0], "num_mel_bins", 0, 0, &bands) ||
      !read_size(call->in[1], "dft_length", 0, 0, &length) ||
      !read_size(call->in[2], "sample_rate", 0, 1, &rate) ||
      !ln_read_float(call->in[3], "lower_edge_hertz", &low) ||
      !ln_read_float(call->in[4], "upper_edge_hertz", &high)) {
    return false;
  }
  size_t bins = length / 2 + 1;
  double bins_per_hertz = (double)(length + 1) / (double)rate;
  if (!(low >= 0 && low <= high && high * bins_per_hertz < (double)bins + 1)) {
    return ln_reject("the edges must rise from 0 to at most half the sample rate of %zu", rate);
  }
  ln_tensor *matrix = ln_temporary(call, LN_FLOAT64, LN_SHAPE(bins, bands));
  if (!matrix) return false;
  double *weights = memset(matrix->data, 0, ln_tensor_bytes(matrix));
  // Equal steps on the mel scale are equal ratios of 700 + hertz.
  double step = log((700 + high) / (700 + low)) / (double)(bands + 2);
  size_t left = 0, peak = 0;
  for (size_t edge = 0; edge < bands + 2; edge++) {
    double hertz = low + (700 + low) * expm1((double)edge * step);
    size_t right = (size_t)(hertz * (double)(length + 1) / (double)rate);
    for (size_t bin = left; edge >= 2 && bin < bins && (bin <= peak || bin < right); bin++) {
      weights[bin * bands + edge - 2] = bin == peak ? 1
                                        : bin < peak
                                            ? (double)(bin - left) / (double)(peak - left)
                                            : (double)(right - bin) / (double)(right - peak);
    }
    left = peak;
    peak = right;
  }
  return ln_output_converted(call, 0, matrix, ((const table_params *)call->params)->type);
}

#define FOURIER(kind)                                                                              \
  .types = LN_FLOATS, .flags = LN_WIDEN_FLOATS, .variant = (kind),                                 \
  LN_PARAMS(fourier_params, configure_fourier)
#define TABLE LN_PARAMS(table_params, configure_table)

// clang-format off
LN_FAMILY(signal,
  LN_OP(DFT, 17, LN_LATEST, "T|il", dft, FOURIER(DFT)),
  LN_OP(STFT, 17, LN_LATEST, "Ti|Ti", stft, FOURIER(STFT)),
  LN_OP(HannWindow, 17, LN_LATEST, "i", cosine_window, .variant = HANN, TABLE),
  LN_OP(HammingWindow, 17, LN_LATEST, "i", cosine_window, .variant = HAMMING, TABLE),
  LN_OP(BlackmanWindow, 17, LN_LATEST, "i", cosine_window, .variant = BLACKMAN, TABLE),
  LN_OP(MelWeightMatrix, 17, LN_LATEST, "iiixx", mel_weight_matrix, TABLE));
