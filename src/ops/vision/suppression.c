// NonMaxSuppression.
#include <math.h>
#include <string.h>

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

static bool overlaps(const box *a, const box *b, float threshold) {
  float shared = 1;
  for (size_t i = 0; i < 2; i++) {
    float low = a->low[i] > b->low[i] ? a->low[i] : b->low[i];
    float high = a->high[i] < b->high[i] ? a->high[i] : b->high[i];
    if (high <= low) return false;
    shared *= high - low;
  }
  return shared / (a->area + b->area - shared) > threshold;
}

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
} suppression;

static bool select_boxes(suppression *job, const float *boxes, const float *scores, size_t image,
                         size_t category) {
  candidate *heap = job->heap;
  size_t count = 0, kept = 0;
  for (size_t i = 0; i < job->boxes; i++) {
    if (isnan(scores[i]) || scores[i] <= job->lowest_score) continue;
    heap[count++] = (candidate){scores[i], (uint32_t)i};
  }
  for (size_t i = count / 2; i--;) sift_down(heap, count, i, heap[i]);
  while (count && kept < job->limit) {
    size_t index = heap[0].index, rival = 0;
    count--;
    sift_down(heap, count, 0, heap[count]);
    box next = read_box(boxes + index * 4, job->centred);
    while (rival < kept && !overlaps(&next, &job->kept[rival], job->overlap)) rival++;
    if (rival < kept) continue;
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
  suppression job = {dims[2], limit < (int64_t)dims[2] ? (size_t)limit : dims[2], (float)overlap,
                     lowest_score, *(bool *)call->params};
  job.heap = ln_scratch(call, job.boxes, sizeof *job.heap);
  job.kept = ln_scratch(call, job.limit, sizeof *job.kept);
  bool ok = job.heap && job.kept;
  for (size_t row = 0; ok && row < dims[0] * dims[1]; row++) {
    size_t image = row / dims[1];
    ok = select_boxes(&job, (const float *)boxes->data + image * job.boxes * 4,
                      (const float *)scores->data + row * job.boxes, image, row % dims[1]);
  }
  ln_tensor *y = ok ? ln_output(call, 0, LN_INT64, LN_SHAPE(job.selected.count / 3, 3)) : NULL;
  if (y && y->count) memcpy(y->data, job.selected.items, ln_tensor_bytes(y));
  ln_free(job.selected.items);
  return y;
}

LN_FAMILY(suppression, LN_OP(NonMaxSuppression, 10, LN_LATEST, "ff|lff", non_max_suppression,
                             LN_PARAMS(bool, configure_suppression)));
