// The Scatter operators, TensorScatter and Trilu. Each gives its first input with some elements
// changed: in place if nothing else refers to it, and otherwise in a copy.
#include "ops/half_precision.h"
#include "ops/movement/indexing.h"
#include "ops/movement/parts.h"

typedef struct {
  int64_t axis;
  ln_scatter_kind how;
} scatter_params;

static ln_tensor *output_copy(ln_call *call) {
  ln_tensor *data = call->in[0];
  ln_tensor *output = ln_output_in_place(call, 0, data);
  return output && (output == data || ln_tensor_copy(output, data)) ? output : NULL;
}

static bool scatter(ln_call *call, ln_selection selection, const ln_shape *selected) {
  ln_scatter_kind how = ((const scatter_params *)call->params)->how;
  // A reduction is arithmetic, which half floats get in float32.
  if (how != LN_SCATTER_REPLACE && !(ln_widen(&call->in[0]) && ln_widen(&call->in[2])))
    return false;
  const ln_tensor *updates = call->in[2];
  ln_types reducible = LN_NUMBERS | (how < LN_SCATTER_MEAN ? LN_TYPE(BOOL) : 0) |
                       (how < LN_SCATTER_MAXIMUM ? LN_COMPLEX : 0);
  if (how != LN_SCATTER_REPLACE && !ln_type_in(updates->type, reducible)) {
    return ln_reject("this reduction has no meaning for %s", ln_type_name(updates->type));
  }
  if (!ln_expect_shape(updates, "updates", selected)) return false;
  ln_tensor *output = output_copy(call);
  return output && ln_run_scatter(call, &(ln_scatter_job){.selection = selection,
                                                          .kind = how,
                                                          .data = output,
                                                          .updates = updates});
}

static bool configure_scatter(ln_config *config, void *params) {
  scatter_params *scatter = params;
  scatter->how = (ln_scatter_kind)ln_attr_choice(config, "reduction", "none add mul max min mean");
  return ln_configure_axis(config, &scatter->axis);
}

static bool scatter_elements(ln_call *call) {
  ln_selection selection;
  int64_t axis = ((const scatter_params *)call->params)->axis;
  return ln_select_elements(&call->in[0]->shape, call->in[1], axis, &selection) &&
         scatter(call, selection, &call->in[1]->shape);
}

static bool scatter_nd(ln_call *call) {
  ln_selection selection;
  ln_shape selected;
  return ln_select_slices(&call->in[0]->shape, call->in[1], 0, &selection, &selected) &&
         scatter(call, selection, &selected);
}

typedef struct {
  int64_t axis;
  bool circular;
} cache_params;

static bool configure_tensor_scatter(ln_config *config, void *params) {
  *(cache_params *)params =
      (cache_params){.axis = ln_attr_int(config, "axis", -2),
                     .circular = ln_attr_choice(config, "mode", "linear circular")};
  return true;
}

static bool tensor_scatter(ln_call *call) {
  const cache_params *params = call->params;
  const ln_tensor *update = call->in[1], *starts = call->in[2];
  ln_shape shape = call->in[0]->shape;
  size_t axis;
  if (!ln_resolve_axis(params->axis, shape.rank, &axis)) return false;
  if (!axis) return ln_reject("axis is 0, which is the batch");
  size_t room = shape.dims[axis];
  if (update->shape.rank == shape.rank) shape.dims[axis] = ln_min(room, update->shape.dims[axis]);
  if (!ln_expect_shape(update, "update", &shape)) return false;
  if (!ln_expect_count(starts, "write_indices", shape.dims[0])) return false;
  ln_tensor *output = output_copy(call);
  if (!output || !update->count) return output;
  size_t length = shape.dims[axis], samples = starts ? shape.dims[0] : 1;
  for (size_t sample = 0, next; sample < samples; sample = next) {
    int64_t start = starts ? ln_int_at(starts, sample) : 0;
    // Samples that start alike go together.
    for (next = sample + 1; next < samples && ln_int_at(starts, next) == start;) next++;
    if (params->circular) {
      start = (start % (int64_t)room + (int64_t)room) % (int64_t)room;
    } else if (start < 0 || start > (int64_t)(room - length)) {
      return ln_reject("cannot write %zu positions from %lld on in a cache of %zu", length,
                       (long long)start, room);
    }
    // A second piece is what wraps around.
    for (size_t done = 0, position = (size_t)start; done < length; position = 0) {
      size_t piece = ln_min(length - done, room - position);
      ln_tensor target, source;
      ln_box_whole(&target, output);
      ln_box_whole(&source, update);
      if (starts) {
        ln_box_narrow(&target, 0, sample, next - sample);
        ln_box_narrow(&source, 0, sample, next - sample);
      }
      ln_box_narrow(&target, axis, position, piece);
      ln_box_narrow(&source, axis, done, piece);
      if (!ln_tensor_copy(&target, &source)) return false;
      done += piece;
    }
  }
  return true;
}

static bool configure_trilu(ln_config *config, void *upper) {
  *(bool *)upper = ln_attr_int(config, "upper", 1) != 0;
  return true;
}

static bool trilu(ln_call *call) {
  int64_t diagonal = 0;
  if (!ln_expect_rank(call->in[0], "input", 2, LN_MAX_RANK)) return false;
  if (!ln_read_int(call->in[1], "k", &diagonal)) return false;
  if (!call->in[0]->count) return ln_output_share(call, 0, call->in[0]);
  bool upper = *(bool *)call->params;
  if (diagonal > INT32_MAX) diagonal = INT32_MAX;
  const ln_triangle_job job = {.input = call->in[0],
                               .diagonal = diagonal + !upper,
                               .keeps_right = upper,
                               .result = ln_output_in_place(call, 0, call->in[0])};
  return job.result && ln_run_triangle(call, &job);
}

#define SCATTER(name, since, function)                                                             \
  LN_OP(name, since, LN_LATEST, "TiT", function, .flags = LN_MOVES | LN_ON_ANY_DEVICE,             \
        .types = LN_TENSORS, .traits = LN_FOLDS, LN_PARAMS(scatter_params, configure_scatter))

LN_FAMILY(scatter, SCATTER(Scatter, 9, scatter_elements),
          SCATTER(ScatterElements, 11, scatter_elements), SCATTER(ScatterND, 11, scatter_nd),
          LN_OP(TensorScatter, 24, LN_LATEST, "TT|l", tensor_scatter,
                .flags = LN_MOVES | LN_ON_ANY_DEVICE, .types = LN_TENSORS, .on_host = LN_INPUT(2),
                LN_PARAMS(cache_params, configure_tensor_scatter)),
          LN_OP(Trilu, 1, LN_LATEST, "a|l", trilu, .domain = LN_MICROSOFT,
                .flags = LN_MOVES | LN_ON_ANY_DEVICE, .on_host = LN_INPUT(1),
                LN_PARAMS(bool, configure_trilu), .traits = LN_FOLDS),
          LN_OP(Trilu, 14, LN_LATEST, "a|l", trilu, .flags = LN_MOVES | LN_ON_ANY_DEVICE,
                .on_host = LN_INPUT(1), LN_PARAMS(bool, configure_trilu), .traits = LN_FOLDS));
