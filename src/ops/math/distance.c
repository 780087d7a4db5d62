// com.microsoft's CDist. It sums squared differences, so that equal rows are exactly 0 apart.
#include <math.h>

#include "core/threads.h"
#include "ops/op.h"

typedef struct {
  const double *a, *b;
  double *distances;
  size_t b_rows, columns;
  bool takes_root;
} distance_job;

static void measure(const void *context, size_t begin, size_t end, void *scratch) {
  (void)scratch;
  const distance_job *job = context;
  for (size_t pair = begin; pair < end; pair++) {
    const double *a = job->a + pair / job->b_rows * job->columns;
    const double *b = job->b + pair % job->b_rows * job->columns;
    double sum = 0;
    for (size_t i = 0; i < job->columns; i++) sum += (a[i] - b[i]) * (a[i] - b[i]);
    job->distances[pair] = job->takes_root ? sqrt(sum) : sum;
  }
}

static bool configure(ln_config *config, void *takes_root) {
  *(bool *)takes_root = ln_attr_choice(config, "metric", "sqeuclidean euclidean");
  return true;
}

static bool distances(ln_call *call) {
  const ln_tensor *a = call->in[0], *b = call->in[1];
  size_t b_rows = b->shape.dims[0], columns = a->shape.dims[1];
  if (!ln_expect_rank(a, "A", 2, 2) || !ln_expect_rank(b, "B", 2, 2) ||
      !ln_expect_shape(b, "B", LN_SHAPE(b_rows, columns))) {
    return false;
  }
  ln_tensor *c = ln_output(call, 0, LN_FLOAT64, LN_SHAPE(a->shape.dims[0], b_rows));
  if (!c) return false;
  ln_parallel(c->count, 4 * (uint64_t)columns, measure,
              &(distance_job){.a = a->data,
                              .b = b->data,
                              .distances = c->data,
                              .b_rows = b_rows,
                              .columns = columns,
                              .takes_root = *(bool *)call->params});
  return true;
}

LN_FAMILY(distance,
          LN_OP(CDist, 1, LN_LATEST, "TT", distances, .domain = LN_MICROSOFT, .types = LN_FLOATS,
                .flags = LN_WIDEN_FLOATS, LN_PARAMS(bool, configure)));
