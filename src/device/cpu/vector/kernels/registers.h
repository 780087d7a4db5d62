// Whether the engine has room for twice the sums that x86-64's sixteen 128-bit registers hold. The
// microkernels then take tiles of two panels, which give the same bits as tiles of one.
//
// ARM has 32 registers, and each load costs it several instructions, above all where the engine
// checks bounds, as on Android. On x86-64, V8 may join pairs of vectors into 256-bit ones, and then
// one panel leaves too few independent sums to hide a multiplication's latency.
#ifndef LN_CPU_VECTOR_REGISTERS_H
#define LN_CPU_VECTOR_REGISTERS_H

#include "device/cpu/vector/simd.h"

// `work` is about how many multiplications the answer is for. It can change from false to true
// within a model's first tenth of a second, when V8's optimising compiler has reached the probe.
bool ln_has_spare_registers(size_t work);

#endif
