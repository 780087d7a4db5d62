// NonMaxSuppression. It takes boxes greedily from a heap by score, and drops those that overlap a
// kept box too much. Once many are kept, a bounding volume hierarchy finds the ones that could
// overlap.
#include <math.h>
#include <string.h>

#include "core/radix_sort.h"
#include "ops/op.h"

typedef struct {
  float low[2], high[2], area;
} box;

typedef struct {
  float score;
  uint32_t index;
} candidate;

static bool configure_suppression(ln_config *config, void *centred) {
  *(bool *)centred = ln_attr_size(config, "center_point_box", 0, 0, 1);
  return true;
}

static box read_box(const float *numbers, bool centred) {
  box result = {.area = 1};
  for (size_t i = 0; i < 2; i++) {
    float a = centred ? numbers[i] - numbers[i + 2] / 2 : numbers[i];
    float b = centred ? numbers[i] + numbers[i + 2] / 2 : numbers[i + 2];
    result.low[i] = a < b ? a : b;
    result.high[i] = a < b ? b : a;
    result.area *= result.high[i] - result.low[i];
  }
  return result;
}

static float shared_area(const box *a, const box *b) {
  float shared = 1;
  for (size_t i = 0; i < 2; i++) {
    float low = a->low[i] > b->low[i] ? a->low[i] : b->low[i];
    float high = a->high[i] < b->high[i] ? a->high[i] : b->high[i];
    if (high <= low) return 0;
    shared *= high - low;
  }
  return shared;
}

static bool overlaps(const box *a, const box *b, float threshold) {
  float shared = shared_area(a, b);
  return shared > 0 && shared / (a->area + b->area - shared) > threshold;
}

// ---- The kept boxes, once they are too many to try one by one

// Node n bounds nodes 2n and 2n + 1. Each box has a leaf, which is empty unless the box is kept.
typedef struct {
  size_t leaf_count;
  box *nodes;
  size_t *leaf_of;
  ln_sort_item *sorting_room;
} box_tree;

// The geometric means of the boxes' heights and widths.
static void typical_sides(const float *boxes, size_t count, bool centred, float sides[2]) {
  double logs[2] = {0}, counted = 0;
  for (size_t at = 0; at < count; at++) {
    box each = read_box(boxes + at * 4, centred);
    if (!(each.area > 0 && each.area < INFINITY)) continue;
    for (size_t i = 0; i < 2; i++) logs[i] += log((double)each.high[i] - each.low[i]);
    counted++;
  }
  for (size_t i = 0; i < 2; i++) sides[i] = (float)exp(logs[i] / counted);
}

// The place of the box's centre on a Z-order curve, which keeps neighbours together.
static uint64_t curve_position(box of, const float sides[2]) {
  uint64_t position = 0;
  for (size_t i = 0; i < 2; i++) {
    // In units of a side. With the offset, a float's bits count evenly over all but a vast image.
    float centre = (of.low[i] + of.high[i]) / sides[i];
    centre += copysignf(0x1p18F, centre);
    uint32_t bits;
    memcpy(&bits, &centre, sizeof bits);
    for (size_t bit = 0; bit < 32; bit++) position |= (uint64_t)(bits >> bit & 1) << (2 * bit + i);
  }
  return position;
}

static bool tree_reset(ln_call *call, box_tree *tree, const float *boxes, bool centred) {
  size_t count = tree->leaf_count;
  if (!tree->nodes) {
    tree->nodes = ln_scratch(call, count, 2 * sizeof(box));
    tree->leaf_of = ln_scratch(call, count, sizeof(size_t));
    tree->sorting_room = ln_scratch(call, count, 2 * sizeof(ln_sort_item));
    if (!tree->nodes || !tree->leaf_of || !tree->sorting_room) return false;
  }
  float sides[2];
  typical_sides(boxes, count, centred, sides);
  for (size_t i = 0; i < count; i++) {
    tree->sorting_room[i] =
        (ln_sort_item){.key = curve_position(read_box(boxes + i * 4, centred), sides), .index = i};
    tree->nodes[i] = tree->nodes[count + i] =
        (box){.low = {INFINITY, INFINITY}, .high = {-INFINITY, -INFINITY}};
  }
  const ln_sort_item *sorted = ln_radix_sort(tree->sorting_room, count);
  for (size_t i = 0; i < count; i++) tree->leaf_of[sorted[i].index] = count + i;
  return true;
}

static void tree_add(box_tree *tree, size_t index, const box *added) {
  size_t node = tree->leaf_of[index];
  tree->nodes[node] = *added;
  while (node /= 2) {
    box *bounds = &tree->nodes[node];
    for (size_t i = 0; i < 2; i++) {
      if (added->low[i] < bounds->low[i]) bounds->low[i] = added->low[i];
      if (added->high[i] > bounds->high[i]) bounds->high[i] = added->high[i];
    }
  }
}

static bool tree_overlaps(const box_tree *tree, size_t node, const box *next, float threshold) {
  if (node >= tree->leaf_count) return overlaps(next, &tree->nodes[node], threshold);
  // It shares no more with a box than with the bounds around it. The half allows for rounding.
  return shared_area(next, &tree->nodes[node]) / next->area > threshold / 2 &&
         (tree_overlaps(tree, 2 * node, next, threshold) ||
          tree_overlaps(tree, 2 * node + 1, next, threshold));
}

// ---- Selection

static bool precedes(candidate a, candidate b) {
  return a.score > b.score || (a.score == b.score && a.index < b.index);
}

// Puts `item` into a heap that has a hole at `at`. A heap, as most candidates are never reached.
static void sift_down(candidate *heap, size_t count, size_t at, candidate item) {
  for (size_t child; (child = 2 * at + 1) < count; at = child) {
    if (child + 1 < count && precedes(heap[child + 1], heap[child])) child++;
    if (!precedes(heap[child], item)) break;
    heap[at] = heap[child];
  }
  heap[at] = item;
}

typedef struct {
  size_t boxes, limit;
  float overlap;
  double lowest_score; // NaN, which no score is at or below, if there is none
  bool centred;
  candidate *heap;
  box *kept;
  ln_vector selected; // of int64: image, class, box
  box_tree tree;
} suppression;

static bool select_boxes(ln_call *call, suppression *job, const float *boxes, const float *scores,
                         size_t image, size_t category) {
  candidate *heap = job->heap;
  size_t count = 0, kept = 0;
  for (size_t i = 0; i < job->boxes; i++) {
    if (isnan(scores[i]) || scores[i] <= job->lowest_score) continue;
    heap[count++] = (candidate){.score = scores[i], .index = (uint32_t)i};
  }
  for (size_t i = count / 2; i--;) sift_down(heap, count, i, heap[i]);
  // The tree takes over once the comparisons have cost about as much as making it.
  uint64_t comparisons = 0;
  bool in_tree = false;
  while (count && kept < job->limit) {
    size_t index = heap[0].index, rival = 0;
    count--;
    sift_down(heap, count, 0, heap[count]);
    box next = read_box(boxes + index * 4, job->centred);
    if (!in_tree && comparisons / 32 > job->boxes) {
      if (!tree_reset(call, &job->tree, boxes, job->centred)) return false;
      const int64_t *rows = LN_ITEMS(&job->selected, int64_t) + job->selected.count - 3 * kept;
      for (size_t i = 0; i < kept; i++)
        tree_add(&job->tree, (size_t)rows[3 * i + 2], &job->kept[i]);
      in_tree = true;
    }
    if (in_tree) {
      if (tree_overlaps(&job->tree, 1, &next, job->overlap)) continue;
      tree_add(&job->tree, index, &next);
    } else {
      while (rival < kept && !overlaps(&next, &job->kept[rival], job->overlap)) rival++;
      comparisons += rival;
      if (rival < kept) continue;
    }
    job->kept[kept++] = next;
    int64_t *row = ln_vector_extend(&job->selected, 3, sizeof *row);
    if (!row) return false;
    row[0] = (int64_t)image;
    row[1] = (int64_t)category;
    row[2] = (int64_t)index;
  }
  return true;
}

static bool non_max_suppression(ln_call *call) {
  const ln_tensor *boxes = call->in[0], *scores = call->in[1];
  const size_t *dims = scores->shape.dims;
  int64_t limit = 0;
  double overlap = 0, lowest_score = NAN;
  if (!ln_expect_rank(scores, "scores", 3, 3) ||
      !ln_expect_shape(boxes, "boxes", LN_SHAPE(dims[0], dims[2], 4)) ||
      !ln_read_int(call->in[2], "max_output_boxes_per_class", &limit) ||
      !ln_read_float(call->in[3], "iou_threshold", &overlap) ||
      !ln_read_float(call->in[4], "score_threshold", &lowest_score)) {
    return false;
  }
  if (!(overlap >= 0 && overlap <= 1)) return ln_reject("iou_threshold must be from 0 to 1");
  if (limit <= 0 || !scores->count) return ln_output(call, 0, LN_INT64, LN_SHAPE(0, 3));
  suppression job = {.boxes = dims[2],
                     .limit = limit < (int64_t)dims[2] ? (size_t)limit : dims[2],
                     .overlap = (float)overlap,
                     .lowest_score = lowest_score,
                     .centred = *(bool *)call->params,
                     .tree = {dims[2]}};
  job.heap = ln_scratch(call, job.boxes, sizeof *job.heap);
  job.kept = ln_scratch(call, job.limit, sizeof *job.kept);
  bool ok = job.heap && job.kept;
  for (size_t row = 0; ok && row < dims[0] * dims[1]; row++) {
    size_t image = row / dims[1];
    ok = select_boxes(call, &job, (const float *)boxes->data + image * job.boxes * 4,
                      (const float *)scores->data + row * job.boxes, image, row % dims[1]);
  }
  ln_tensor *y = ok ? ln_output(call, 0, LN_INT64, LN_SHAPE(job.selected.count / 3, 3)) : NULL;
  if (y && y->count) memcpy(y->data, job.selected.items, ln_tensor_bytes(y));
  ln_free(job.selected.items);
  return y;
}

LN_FAMILY(suppression, LN_OP(NonMaxSuppression, 10, LN_LATEST, "ff|lff", non_max_suppression,
                             LN_PARAMS(bool, configure_suppression)));
