// Dynamic quantisation: the uint8 scale and zero point that just cover 0 and a range, as on the
// CPU.
struct Levels { scale: f32, zero: f32 }

fn levels_for(low: f32, high: f32) -> Levels {
  let scale = select((high - low) / 255.0, 1.0, high == low);
  return Levels(scale, round(clamp(-low / scale, 0.0, 255.0)));
}

// The level of each number, less the zero. NaN has the lowest.
fn steps_from_zero(x: vec4f, levels: Levels) -> vec4f {
  let steps = clamp(round(x / levels.scale), vec4f(-levels.zero), vec4f(255.0 - levels.zero));
  return select(steps, vec4f(-levels.zero), are_nan(x));
}
