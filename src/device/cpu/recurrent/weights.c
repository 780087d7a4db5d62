// Packs a recurrent layer's weights, and multiplies by them with the float32 GEMM, the 8-bit GEMM
// or plain float64 loops. For 8-bit weights, the activations are quantised dynamically before each
// matmul.
#include "device/cpu/recurrent/weights.h"

#include "device/cpu/elementwise/kernels/quantize.h"
#include "device/cpu/gemm/kernels/gemm.h"
#include "device/cpu/qgemm/kernels/qgemm.h"

static bool is_quantized(const ln_recurrent_weights *weights) {
  return ln_type_in(weights->tensor->type, LN_BYTES);
}

// The bytes of one direction's packed weights.
static size_t packed_bytes(const ln_recurrent_weights *weights) {
  const size_t *dims = weights->tensor->shape.dims;
  if (is_quantized(weights)) return ln_qgemm_packed_size(dims[1], dims[2]);
  return ln_size_mul(ln_size_add(ln_gemm_packed_size(dims[2], dims[1] - weights->tail),
                                 ln_gemm_packed_size(dims[2], weights->tail)),
                     sizeof(float));
}

ln_tensor *ln_recurrent_pack(const ln_recurrent_weights *weights) {
  ln_tensor *tensor = weights->tensor;
  const size_t *dims = tensor->shape.dims, bytes = packed_bytes(weights);
  ln_tensor *source =
      ln_tensor_converted(tensor, is_quantized(weights) ? tensor->type : LN_FLOAT32);
  ln_tensor *packed = source ? ln_tensor_new_packed(tensor, ln_size_mul(dims[0], bytes)) : NULL;
  for (size_t direction = 0; packed && direction < dims[0]; direction++) {
    void *to = (char *)packed->data + direction * bytes;
    size_t first = direction * dims[1] * dims[2];
    if (is_quantized(weights)) {
      ln_qgemm_pack(to, (char *)source->data + first, tensor->type == LN_INT8, dims[1], dims[2],
                    (ptrdiff_t)dims[2], 1);
      continue;
    }
    const float *from = (float *)source->data + first;
    size_t k = dims[2], head = dims[1] - weights->tail;
    ln_gemm_pack(to, from, k, head, 1, (ptrdiff_t)k);
    ln_gemm_pack((float *)to + ln_gemm_packed_size(k, head), from + head * k, k, weights->tail, 1,
                 (ptrdiff_t)k);
  }
  ln_tensor_release(source);
  return packed;
}

static bool multiply_int8(const ln_recurrent_weights *weights, const ln_recurrent_matmul *matmul) {
  const ln_tensor *tensor = weights->tensor;
  size_t k = tensor->shape.dims[1], n = tensor->shape.dims[2], direction = matmul->direction;
  size_t scale_count = weights->scales->count / tensor->shape.dims[0];
  size_t zero_count = weights->zeros->count / tensor->shape.dims[0];
  ln_quantization a = ln_quantize_dynamic(matmul->a, matmul->quantized, matmul->rows * k);
  const ln_stage times_a = {.kind = LN_STAGE_MUL, .operand = {.data = &a.scale, .step = 0}};
  ln_stages_map((ln_stages){&times_a, 1},
                (ln_operand){.data = (float *)weights->scales->data + direction * scale_count,
                             .step = scale_count > 1},
                &(ln_tile){.data = matmul->factors, .rows = 1, .columns = n});
  const ln_stage stages[] = {
      {.kind = LN_STAGE_MUL, .operand = {.data = matmul->factors, .step = 1}},
      {.kind = LN_STAGE_ADD, .operand = {.data = matmul->bias, .step = 1}}};
  return ln_qgemm_run(&(ln_qgemm){.m = matmul->rows,
                                  .n = n,
                                  .k = k,
                                  .a = matmul->quantized,
                                  .a_stride = k,
                                  .a_zero = a.zero_point,
                                  .b = (char *)tensor->data + direction * packed_bytes(weights),
                                  .b_signed = tensor->type == LN_INT8,
                                  .b_zeros = (char *)weights->zeros->data + direction * zero_count,
                                  .b_zero_step = zero_count > 1,
                                  .output = LN_QGEMM_FLOAT32,
                                  .c = matmul->c,
                                  .c_stride = n,
                                  .epilogue = {stages, matmul->bias ? 2 : 1}});
}

static void multiply_doubles(const ln_tensor *tensor, const ln_recurrent_matmul *matmul,
                             size_t first, size_t end) {
  size_t n = tensor->shape.dims[1], k = tensor->shape.dims[2];
  for (size_t row = 0; row < matmul->rows; row++) {
    const double *a = (const double *)matmul->a + row * matmul->a_stride;
    for (size_t column = first; column < end; column++) {
      const double *b = (double *)tensor->data + (matmul->direction * n + column) * k;
      double sum = matmul->bias ? ((const double *)matmul->bias)[column] : 0;
      for (size_t i = 0; i < k; i++) sum += a[i] * b[i];
      ((double *)matmul->c)[row * n + column] = sum;
    }
  }
}

bool ln_recurrent_multiply(const ln_recurrent_weights *weights, const ln_recurrent_matmul *matmul) {
  if (is_quantized(weights)) return multiply_int8(weights, matmul);
  const ln_tensor *tensor = weights->tensor;
  size_t n = tensor->shape.dims[1], k = tensor->shape.dims[2], head = n - weights->tail;
  size_t first = matmul->is_tail ? head : 0, end = matmul->is_tail ? n : head;
  if (tensor->type == LN_FLOAT64) {
    multiply_doubles(tensor, matmul, first, end);
    return true;
  }
  ln_stage bias = {.kind = LN_STAGE_ADD, .operand = {.data = matmul->bias, .step = 1}};
  if (matmul->bias) bias.operand.data += first;
  ln_stages epilogue = {&bias, matmul->bias != NULL};
  ln_gemm gemm = {.m = matmul->rows,
                  .n = end - first,
                  .k = k,
                  .a = matmul->a,
                  .a_stride = matmul->a_stride,
                  .b = tensor->data,
                  .c = (float *)matmul->c + first,
                  .c_stride = n};
  if (tensor->layout == LN_PACKED) {
    gemm.b += matmul->direction * packed_bytes(weights) / sizeof(float);
    gemm.b += ln_gemm_packed_size(k, first);
    gemm.epilogue = epilogue;
    return ln_gemm_run(&gemm);
  }
  gemm.b += (matmul->direction * n + first) * k;
  ln_gemm_unpacked_transposed(&gemm, k);
  ln_stages_apply(epilogue,
                  &(ln_tile){.data = gemm.c, .row_stride = n, .rows = gemm.m, .columns = gemm.n});
  return true;
}
