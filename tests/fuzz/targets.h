// What libFuzzer calls and provides, and what each target sets.
#ifndef TESTS_FUZZ_TARGETS_H
#define TESTS_FUZZ_TARGETS_H

#include <stddef.h>
#include <stdint.h>

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);
size_t LLVMFuzzerMutate(uint8_t *bytes, size_t size, size_t capacity);
size_t LLVMFuzzerCustomMutator(uint8_t *bytes, size_t size, size_t capacity, unsigned seed);
size_t LLVMFuzzerCustomCrossOver(const uint8_t *first, size_t first_size, const uint8_t *second,
                                 size_t second_size, uint8_t *bytes, size_t capacity,
                                 unsigned seed);

// How many mutations in a hundred change bytes without regard to their structure.
extern const size_t fuzz_raw_percent;

// Small, so that what fits is also quick to compute.
enum { FUZZ_MEMORY_LIMIT = 4 << 20 };

#endif
