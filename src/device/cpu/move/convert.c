// The CPU's type conversion job. Numbers go to kernels/convert.h, in pieces that threads share.
// Text is written with snprintf, and parsed by the host.
#include "device/cpu/move/kernels/convert.h"

#include <errno.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "core/threads.h"
#include "device/box.h"

typedef struct {
  const ln_tensor *input, *output;
  ln_convert_options options;
} conversion;

static bool is_float(ln_type type) { return ln_type_in(type, LN_FLOATS | LN_MINIFLOATS); }

static void convert_part(const void *context, size_t begin, size_t end, void *scratch) {
  (void)scratch;
  const conversion *work = context;
  ln_convert_with(ln_element(work->output, begin), work->output->type,
                  ln_element(work->input, begin), work->input->type, end - begin, work->options);
}

static ln_string *format_number(ln_arena *arena, const ln_tensor *input, size_t index) {
  char text[32];
  double value;
  int64_t whole;
  ln_convert(&value, LN_FLOAT64, ln_element(input, index), input->type, 1);
  ln_convert(&whole, LN_INT64, ln_element(input, index), input->type, 1);
  if (input->type == LN_UINT64) {
    snprintf(text, sizeof text, "%llu", (unsigned long long)whole);
  } else if (!is_float(input->type)) {
    snprintf(text, sizeof text, "%lld", (long long)whole);
  } else if (!isfinite(value)) {
    snprintf(text, sizeof text, "%s", isnan(value) ? "NaN" : value < 0 ? "-INF" : "INF");
  } else {
    // Eight digits, as NumPy and onnxruntime write; a float64 gets as many as it needs.
    for (int digits = 8; digits <= 17; digits++) {
      size_t size = (size_t)snprintf(text, sizeof text, "%.*g", digits, value);
      double read;
      if (input->type != LN_FLOAT64 || (ln_host_parse_number(text, size, &read) && read == value))
        break;
    }
  }
  return ln_string_new(arena, text, strlen(text));
}

static bool parse_number(const conversion *work, size_t index) {
  const ln_string *string = *(ln_string **)ln_element(work->input, index);
  const char *text = ln_string_text(string), *end = text + ln_string_size(string);
  ln_type type = work->output->type;
  char *stop;
  // Plain integers bypass float64, which would round those beyond 2^53.
  errno = 0;
  uint64_t integer = strtoull(text, &stop, 10);
  bool is_integer = stop == end && !errno && !is_float(type);
  double real;
  if (!ln_host_parse_number(text, ln_string_size(string), &real)) {
    return ln_fail(LN_RUN_FAILED, "'%.40s' is not a number", text);
  }
  ln_convert_with(ln_element(work->output, index), type, is_integer ? (void *)&integer : &real,
                  is_integer ? LN_UINT64 : LN_FLOAT64, 1, work->options);
  return true;
}

bool ln_cpu_convert(ln_call *call, const ln_convert_job *job) {
  const ln_tensor *input = ln_as_laid_out_for(call, job->input, job->result);
  if (!input) return false;
  const conversion work = {.input = input, .output = job->result, .options = job->options};
  if (job->result->type != LN_STRING && input->type != LN_STRING) {
    ln_parallel(input->count, 1, convert_part, &work);
    return true;
  }
  for (size_t i = 0; i < input->count && !ln_failed(); i++) {
    if (job->result->type == LN_STRING) {
      *(ln_string **)ln_element(job->result, i) = format_number(job->strings, input, i);
    } else {
      parse_number(&work, i);
    }
  }
  return !ln_failed();
}
