// Packs an 8-bit B into the form that qgemm_microkernels.h describes, and sums its columns for the
// zero point's correction. Where the CPU's dot product saturates, the weights are centred, and any
// pair that could still saturate is split. If too many would be, the matrix is packed for the
// 16-bit kernel instead.
#include <stdlib.h>

#include "device/cpu/qgemm/kernels/qgemm_microkernels.h"

enum {
  PANEL = LN_QGEMM_PANEL,
  GROUP_BYTES = LN_QGEMM_GROUP_BYTES,
  GROUPS_PER_EXCESS =
      6, // with more excess groups than one in this many, the 16-bit kernel is as quick
  PAIR_LIMIT = 128,
  PACK_DEPTH = 64,
};

static ln_dot_kind dot_kind(void) {
  static int probed = -1;
  if (probed < 0) probed = (int)ln_probe_dot();
  return (ln_dot_kind)probed;
}

ln_qgemm_layout ln_qgemm_layout_of(size_t k, size_t n) {
  size_t panels = ln_ceil_div(n, PANEL);
  ln_qgemm_layout layout = {.depth = ln_round_up(k, 4), .column_sums = sizeof(ln_qgemm_header)};
  size_t weight_bytes = ln_size_mul(layout.depth, panels * PANEL);
  layout.excess_ends =
      ln_size_add(layout.column_sums, ln_size_mul(panels, PANEL * sizeof(int32_t)));
  layout.panels = ln_size_add(layout.excess_ends, ln_round_up(panels + 1, 4) * sizeof(uint32_t));
  layout.excess = ln_size_add(layout.panels, weight_bytes);
  if (dot_kind() == LN_DOT_SATURATING)
    layout.excess_capacity = ln_round_up(weight_bytes / GROUP_BYTES / GROUPS_PER_EXCESS, 4);
  layout.size = ln_size_add(layout.excess, layout.excess_capacity * sizeof(ln_qgemm_excess));
  return layout;
}

size_t ln_qgemm_packed_size(size_t k, size_t n) { return ln_qgemm_layout_of(k, n).size; }

typedef struct {
  const uint8_t *data;
  size_t k, n;
  ptrdiff_t k_stride, n_stride;
  uint8_t flip; // makes a weight an int8
} source;

// The weights from (row, column) on as int8, with `padding` beyond B's edges.
static void read_group(const source *b, size_t row, size_t column, int8_t padding, int8_t *group) {
  const uint8_t *from = b->data + (ptrdiff_t)row * b->k_stride + (ptrdiff_t)column * b->n_stride;
  size_t rows = ln_min(4, b->k - row), columns = ln_min(PANEL, b->n - column);
  if (rows == 4 && columns == PANEL && b->n_stride == 1) {
    u16x8 lines[4];
    LN_UNROLL for (ptrdiff_t i = 0; i < 4; i++) lines[i] =
        (u16x8)i16x8_load_u8(from + i * b->k_stride);
    u16x8 upper = lines[0] | lines[1] << 8, lower = lines[2] | lines[3] << 8;
    u8x16_store(group, (u8x16)LN_SHUFFLE(upper, lower, 0, 8, 1, 9, 2, 10, 3, 11) ^ b->flip);
    u8x16_store(group + 16, (u8x16)LN_SHUFFLE(upper, lower, 4, 12, 5, 13, 6, 14, 7, 15) ^ b->flip);
  } else if (rows == 4 && columns == PANEL && b->k_stride == 1) {
    for (ptrdiff_t j = 0; j < PANEL; j++) memcpy(group + 4 * j, from + j * b->n_stride, 4);
    u8x16_store(group, u8x16_load(group) ^ b->flip);
    u8x16_store(group + 16, u8x16_load(group + 16) ^ b->flip);
  } else {
    memset(group, padding, GROUP_BYTES);
    for (ptrdiff_t j = 0; j < (ptrdiff_t)columns; j++) {
      for (ptrdiff_t i = 0; i < (ptrdiff_t)rows; i++)
        group[4 * j + i] = (int8_t)(from[i * b->k_stride + j * b->n_stride] ^ b->flip);
    }
  }
}

static LN_NOINLINE void read_rows(const source *b, size_t first, size_t depth, int8_t centre,
                                  int8_t *panels) {
  for (size_t column = 0; column < b->n; column += PANEL) {
    for (size_t row = first; row < ln_min(first + PACK_DEPTH, b->k); row += 4) {
      read_group(b, row, column, centre, panels + column * depth + row * PANEL);
    }
  }
}

// Asymmetric weights cluster about their zero point, which a sample of them reveals, as it does
// their usual size. A lane takes two from each group, and a run aims at half of its limit of 255.
static void sample_weights(const source *b, ln_qgemm_header *header) {
  enum { SAMPLES = 512, USUAL_RUN_SIZE = 120, LONGEST_RUN = 16 };
  int8_t samples[SAMPLES];
  int32_t sum = 0, sizes = 1;
  for (size_t i = 0; i < SAMPLES; i++) {
    sum += samples[i] = (int8_t)(b->data[(ptrdiff_t)(i * 7919 % b->k) * b->k_stride +
                                         (ptrdiff_t)(i * 104729 % b->n) * b->n_stride] ^
                                 b->flip);
  }
  header->centre = sum / SAMPLES;
  for (size_t i = 0; i < SAMPLES; i++) sizes += abs(samples[i] - header->centre);
  header->run_groups = (uint32_t)ln_min(USUAL_RUN_SIZE * SAMPLES / 2 / (size_t)sizes, LONGEST_RUN);
}

// Moves as much of `rest` into `group` as a saturating product allows. True if some is left.
static bool cut_to_fit(int16_t *rest, int8_t *group) {
  bool left = false;
  for (size_t i = 0; i < GROUP_BYTES; i++) {
    int before = i % 2 ? group[i - 1] : 0;
    int high = PAIR_LIMIT - (before > 0 ? before : 1),
        low = -PAIR_LIMIT - (before < 0 ? before : 0);
    group[i] = (int8_t)(rest[i] > high ? high : rest[i] < low ? low : rest[i]);
    rest[i] = (int16_t)(rest[i] - group[i]);
    left |= rest[i] != 0;
  }
  return left;
}

typedef struct {
  ln_qgemm_excess *items;
  size_t count, capacity;
} excess_list;

static bool split_group(int8_t *group, int8_t centre, size_t row, excess_list *excess) {
  int16_t rest[GROUP_BYTES];
  for (size_t i = 0; i < GROUP_BYTES; i++) rest[i] = (int16_t)(group[i] - centre);
  for (int8_t *target = group; cut_to_fit(rest, target);) {
    if (excess->count == excess->capacity) return false;
    excess->items[excess->count].row = (uint32_t)row;
    target = excess->items[excess->count++].weights;
  }
  return true;
}

// Sums a panel's columns, and brings it from read_group's form to the final one.
static LN_NOINLINE bool finish_panel(int8_t *group, size_t depth, const ln_qgemm_header *header,
                                     int32_t *sums, excess_list *excess) {
  const i16x8 centre = i16x8_splat((int16_t)header->centre), ones = i16x8_splat(1);
  i32x4 pair_sums[4] = {0};
  for (size_t row = 0; row < depth; row += 4, group += GROUP_BYTES) {
    i32x4 unsafe = {0};
    LN_EACH (i, 4) {
      i16x8 weights = i16x8_load_i8(group + 8 * i) - centre;
      i32x4 pairs = i32x4_dot(weights, ones);
      pair_sums[i] = (i32x4)((u32x4)pair_sums[i] + (u32x4)pairs);
      unsafe |= (pairs > PAIR_LIMIT) | (pairs < -PAIR_LIMIT) | (i32x4)(weights > INT8_MAX) |
                (i32x4)(weights < INT8_MIN);
    }
    u8x16 left = u8x16_load(group), right = u8x16_load(group + 16);
    if (header->kind == LN_DOT_INT16) {
      u8x16_store(group, LN_SHUFFLE(left, right, 0, 2, 4, 6, 8, 10, 12, 14, 16, 18, 20, 22, 24, 26,
                                    28, 30));
      u8x16_store(group + 16, LN_SHUFFLE(left, right, 1, 3, 5, 7, 9, 11, 13, 15, 17, 19, 21, 23, 25,
                                         27, 29, 31));
    } else if (header->kind == LN_DOT_SATURATING &&
               (unsafe[0] | unsafe[1] | unsafe[2] | unsafe[3])) {
      if (!split_group(group, (int8_t)header->centre, row, excess)) return false;
    } else {
      u8x16_store(group, left - (uint8_t)header->centre);
      u8x16_store(group + 16, right - (uint8_t)header->centre);
    }
  }
  for (size_t j = 0; j < PANEL; j++) {
    sums[j] = (int32_t)((uint32_t)pair_sums[j / 2][j % 2 * 2] +
                        (uint32_t)pair_sums[j / 2][j % 2 * 2 + 1]);
  }
  return true;
}

static bool pack_as(char *packed, const source *b, ln_dot_kind kind) {
  ln_qgemm_layout layout = ln_qgemm_layout_of(b->k, b->n);
  memset(packed, 0, layout.panels);
  memset(packed + layout.excess, 0, layout.size - layout.excess);
  ln_qgemm_header *header = (ln_qgemm_header *)packed;
  header->kind = (int32_t)kind;
  if (kind == LN_DOT_SATURATING && b->k && b->n) sample_weights(b, header);

  int8_t *panels = (int8_t *)packed + layout.panels;
  for (size_t row = 0; row < b->k; row += PACK_DEPTH)
    read_rows(b, row, layout.depth, (int8_t)header->centre, panels);
  excess_list excess = {.items = (ln_qgemm_excess *)(packed + layout.excess),
                        .count = 0,
                        .capacity = layout.excess_capacity};
  for (size_t column = 0; column < b->n; column += PANEL) {
    if (!finish_panel(panels + column * layout.depth, layout.depth, header,
                      (int32_t *)(packed + layout.column_sums) + column, &excess))
      return false;
    ((uint32_t *)(packed + layout.excess_ends))[column / PANEL + 1] = (uint32_t)excess.count;
  }
  return true;
}

void ln_qgemm_pack(void *packed, const void *b, bool is_signed, size_t k, size_t n,
                   ptrdiff_t k_stride, ptrdiff_t n_stride) {
  source matrix = {.data = b,
                   .k = k,
                   .n = n,
                   .k_stride = k_stride,
                   .n_stride = n_stride,
                   .flip = is_signed ? 0 : 0x80};
  if (!pack_as(packed, &matrix, dot_kind())) pack_as(packed, &matrix, LN_DOT_INT16);
}
