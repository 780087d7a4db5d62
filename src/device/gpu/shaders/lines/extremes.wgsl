// The maximum or the minimum, as a key of 64 bits in `xy`, and its position in `z`. The greater key
// wins, and then the greater `w`.
alias Summary = vec4u;

fn candidate(x: x_type, position: i32) -> Summary {
  const SIGN = 0x80000000u;
#if x_FLOAT
  let size = bitcast<u32>(x) & ~SIGN;
  var key = vec2u(0u, select(SIGN + size, SIGN - size, bitcast<i32>(x) < 0));
#elif x_BITS64
  var key = x;
#else
  var key = vec2u(0u, bitcast<u32>(x));
#endif
#if x_SIGNED
  key.y ^= SIGN;
#endif
#if MIN
  key = ~key;
#endif
#if x_FLOAT && MIN && SORTS
  key = select(key, vec2u(), is_nan(x));
#elif x_FLOAT
  key = select(key, vec2u(0xffffffffu), is_nan(x));
#endif
#if LAST_POSITION
  return Summary(key, u32(position), u32(position) + 1u);
#else
  return Summary(key, u32(position), ~u32(position));
#endif
}

fn nothing() -> Summary { return Summary(); }

fn beats(a: Summary, b: Summary) -> bool {
  return select(a.y > b.y, select(a.x > b.x, a.w > b.w, a.x == b.x), a.y == b.y);
}

fn merged(a: Summary, b: Summary) -> Summary { return select(a, b, beats(b, a)); }

fn summarize(place: Place, quad: i32) -> Summary {
  let x = read4_x(place);
  let count = count_in(place);
  var best = candidate(x[0], quad * 4);
  if (count > 1) { best = merged(best, candidate(x[1], quad * 4 + 1)); }
  if (count > 2) { best = merged(best, candidate(x[2], quad * 4 + 2)); }
  if (count > 3) { best = merged(best, candidate(x[3], quad * 4 + 3)); }
  return best;
}
