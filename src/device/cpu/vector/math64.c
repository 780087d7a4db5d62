// The constants of math64.h. They are defined apart from their uses, so that the compiler must load
// them.
#include "device/cpu/vector/math64.h"

const ln_float64_constants ln_k64 = {
    .lowest = -200,
    .highest = 200,
    .log2_e = 1.4426950408889634,
    .ln2 = 0.6931471805599453,
    .sqrt_half = 0.7071067811865476,
    .quarter_pi = 0.7853981633974483,
    .tan_eighth_pi = 0.41421356237309503,
    .rounder = 0x1.8p52 + 1023,
    .exp = {1.0 / 362880, 1.0 / 40320, 1.0 / 5040, 1.0 / 720, 1.0 / 120, 1.0 / 24, 1.0 / 6, 0.5, 1},
    .inverses = {1.0 / 25, 1.0 / 23, 1.0 / 21, 1.0 / 19, 1.0 / 17, 1.0 / 15, 1.0 / 13, 1.0 / 11,
                 1.0 / 9, 1.0 / 7, 1.0 / 5, 1.0 / 3, 1},
};
