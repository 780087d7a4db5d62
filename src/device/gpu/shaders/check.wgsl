// How a shader reports bad input, such as an index out of range, through the buffer `fault`.

// Fails the run with this dispatch's check, unless another fault came first. The value is an int64.
fn report(value: vec2u) { report_check(u.check, value); }

// For a dispatch with several checks, whose last is u.check.
fn report_check(check: i32, value: vec2u) {
  if (atomicMax(&fault_data[0], 1u) != 0u) { return; }
  atomicStore(&fault_data[1], u32(check));
  atomicStore(&fault_data[2], value.x);
  atomicStore(&fault_data[3], value.y);
}
