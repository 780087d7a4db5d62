// An element of x as one of y, by the rules of device/cpu/move/kernels/convert.h.
#include int64

fn converted(value: x_type) -> y_type {
#if x_FLOAT
#if y_FLOAT
  return value;
#elif y_BOOL
  return u32((bitcast<u32>(value) << 1u) != 0u);
#elif y_BITS64 && y_SIGNED
  return float_to_signed(value);
#elif y_BITS64
  return float_to_unsigned(value);
#elif y_BITS32 && !y_SIGNED
  let whole = float_to_unsigned(value);
  return select(whole.x, 0xffffffffu, whole.y != 0u);
#else
  let whole = select(i32(value), 0x7fffffff, value >= 0x1p31f);
  return y_type(select(whole, 0, is_nan(value)));
#endif
#else
  let wide = wide_x(value);
#if y_FLOAT && !x_BITS64
  return f32(value);
#elif y_FLOAT && x_SIGNED
  return signed_to_float(wide);
#elif y_FLOAT
  return unsigned_to_float(wide);
#elif y_BOOL
  return u32(any(wide != vec2u()));
#elif y_BITS64
  return wide;
#else
  return y_type(wide.x);
#endif
#endif
}
