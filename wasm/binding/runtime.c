// The parts of libc whose stock forms are slow in a JavaScript engine.
#include <stdint.h>
#include <string.h>
#include <wasm_simd128.h>

enum { PAGE_SIZE = 64 * 1024, BULK_SIZE = 512 };

extern char __heap_base; // NOLINT(bugprone-reserved-identifier): the linker's name
void *sbrk(intptr_t increment);

// Each memory.grow detaches the buffer and nudges the garbage collector, so grow in large steps.
// Pages that are never touched cost nothing.
void *sbrk(intptr_t increment) {
  static uint64_t top;
  if (!top) top = ((uintptr_t)&__heap_base + 15) & ~15U;
  uint64_t end = top + (size_t)increment;
  uint64_t pages = __builtin_wasm_memory_size(0), needed = (end + PAGE_SIZE - 1) / PAGE_SIZE;
  if (end > UINT32_MAX) return (void *)-1;
  if (needed > pages && __builtin_wasm_memory_grow(0, needed - pages + pages / 2) == SIZE_MAX &&
      __builtin_wasm_memory_grow(0, needed - pages) == SIZE_MAX) {
    return (void *)-1;
  }
  void *start = (void *)(uintptr_t)top;
  top = end;
  return start;
}

// memory.copy and memory.fill leave wasm for a C function, which only a long run repays.
__attribute__((target("bulk-memory-opt"), noinline)) static void *
bulk_copy(void *target, const void *source, size_t size) {
  return __builtin_memcpy(target, source, size);
}

__attribute__((target("bulk-memory-opt"), noinline)) static void *bulk_fill(void *target, int byte,
                                                                            size_t size) {
  return __builtin_memset(target, byte, size);
}

__attribute__((no_builtin)) void *memcpy(void *restrict target, const void *restrict source,
                                         size_t size) {
  if (size >= BULK_SIZE) return bulk_copy(target, source, size);
  char *to = target;
  const char *from = source;
  if (size >= 16) {
    for (size_t i = 0; i < size - 16; i += 16) wasm_v128_store(to + i, wasm_v128_load(from + i));
    wasm_v128_store(to + size - 16, wasm_v128_load(from + size - 16));
  } else if (size >= 8) {
    __builtin_memcpy_inline(to, from, 8);
    __builtin_memcpy_inline(to + size - 8, from + size - 8, 8);
  } else if (size >= 4) {
    __builtin_memcpy_inline(to, from, 4);
    __builtin_memcpy_inline(to + size - 4, from + size - 4, 4);
  } else {
    while (size--) to[size] = from[size];
  }
  return target;
}

__attribute__((no_builtin)) void *memset(void *target, int byte, size_t size) {
  if (size >= BULK_SIZE) return bulk_fill(target, byte, size);
  char *to = target;
  v128_t bytes = wasm_i8x16_splat((int8_t)byte);
  if (size >= 16) {
    for (size_t i = 0; i < size - 16; i += 16) wasm_v128_store(to + i, bytes);
    wasm_v128_store(to + size - 16, bytes);
  } else {
    while (size--) to[size] = (char)byte;
  }
  return target;
}
