// The second step of flash-decoding: merges what the splits of the keys have left in `parts`, by an
// online softmax over the splits. An invocation takes four columns of one row, and loads BATCH
// splits at once, so that it waits for memory only once for all of them.
#include attention_softmax

const BATCH = 8;

@compute @workgroup_size(64)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) index: u32) {
  let width = vec4s_in(u.value_size);
  let by_width = divide(group_number(group) * 64 + i32(index), width);
  let by_rows = divide(by_width.quotient, row_count());
  if (by_rows.quotient * GROUP >= u.heads) { return; }
  let row = row_at(by_rows.quotient * GROUP, by_rows.remainder);
  let column = 4 * by_width.remainder;
  let start = part_start(row, 0);

  var softmax = Softmax(LOWEST, 0.0);
  var sums = vec4f();
  for (var first = 0; first < u.splits; first += BATCH) {
    var softmaxes = array<vec2f, BATCH>();
    var parts = array<vec4f, BATCH>();
    var largest = softmax.largest;
#for i in BATCH
    let at = start + min(first + i, u.splits - 1) * (width + 1) * 4;
    softmaxes[i] = load4_parts(at).xy;
    parts[i] = load4_parts(at + 4 + column);
    largest = max(largest, softmaxes[i].x);
#endfor
    let kept = weight_of(softmax.largest - largest);
    softmax = Softmax(largest, softmax.sum * kept);
    sums *= kept;
#for i in BATCH
    let weight = weight_of(softmaxes[i].x - largest);
    softmax.sum += select(0.0, softmaxes[i].y * weight, first + i < u.splits);
    sums += select(vec4f(), parts[i] * weight, first + i < u.splits);
#endfor
  }
  store_sums(row, 0, softmax, column, sums);
  normalize_scores(row, softmax, by_width.remainder, width);
}
