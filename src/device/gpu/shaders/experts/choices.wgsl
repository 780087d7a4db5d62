// The expert that each row is multiplied by, from a tensor of int32 or int64.

fn stated_choice(at: i32) -> vec2u { return wide_choices(load_choices(at)); }

// One that does not exist is reported by the matmul.
fn expert_of(at: i32) -> i32 { return i32(min(stated_choice(at).x, u32(u.experts - 1))); }
