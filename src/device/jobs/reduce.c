#include "device/jobs/reduce.h"

#include <math.h>

double ln_log_sum_exp(const double *x, size_t length, size_t stride) {
  double largest = -INFINITY, sum = 0;
  for (size_t i = 0; i < length; i++) largest = x[i * stride] > largest ? x[i * stride] : largest;
  if (isinf(largest)) largest = 0;
  for (size_t i = 0; i < length; i++) sum += exp(x[i * stride] - largest);
  return largest + log(sum);
}

ln_tensor *ln_tensor_in_place_of(ln_call *call, ln_tensor *x) {
  ln_device device = ln_call_device(call);
  if (device == LN_CPU && ln_tensor_is_unshared(x)) return ln_tensor_retain(x);
  if (x->layout == LN_DENSE) return ln_tensor_new_on(device, x->type, &x->shape, NULL);
  size_t order[LN_MAX_RANK];
  ln_tensor_order(x, order);
  return ln_tensor_new_on(device, x->type, &x->shape, order);
}
