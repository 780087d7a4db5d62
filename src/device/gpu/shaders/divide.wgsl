// Division of indices, which are not negative. A GPU has no instruction for it, and the routine that
// stands in takes about thirty. So the quotient is estimated in floats, which is exact for
// dividends below 2^20, and that routine runs only if the remainder shows the estimate wrong.
struct Division { quotient: i32, remainder: i32 }

fn divide(dividend: i32, divisor: i32) -> Division {
  var quotient = i32((f32(dividend) + 0.5) / f32(divisor));
  var remainder = dividend - quotient * divisor;
  // This runs at most once. Of an `if`, compilers would compute both sides.
  while (u32(remainder) > u32(divisor - 1)) {
    quotient = i32(u32(dividend) / u32(divisor));
    remainder = dividend - quotient * divisor;
  }
  return Division(quotient, remainder);
}

// A compiler turns this into a multiplication or a shift.
fn divide_by_constant(dividend: i32, divisor: u32) -> Division {
  return Division(i32(u32(dividend) / divisor), i32(u32(dividend) % divisor));
}
