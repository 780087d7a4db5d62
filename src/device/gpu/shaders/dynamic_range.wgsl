// Dynamic quantisation: the uint8 scale and zero point that just cover 0 and a range, as on the
// CPU.
struct Quantization { scale: f32, zero: f32 }

fn quantization_for(low: f32, high: f32) -> Quantization {
  let scale = select((high - low) / 255.0, 1.0, high == low);
  return Quantization(scale, round(clamp(-low / scale, 0.0, 255.0)));
}

// The level of each number, less the zero. NaN has the lowest.
fn steps_from_zero(x: vec4f, quantization: Quantization) -> vec4f {
  let steps = clamp(round(x / quantization.scale), vec4f(-quantization.zero), vec4f(255.0 - quantization.zero));
  return select(steps, vec4f(-quantization.zero), are_nan(x));
}
