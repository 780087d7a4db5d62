// Steps [u.first_step, u.end_step) of a recurrent layer; see device/jobs/recurrent.h. A workgroup
// updates `u.turns` times `u.width` units of one sample in one direction. If that is not all of
// them, a dispatch is one step.
#include stages
#include dynamic_range

const WORKGROUP_SIZE = 256;
const GATE_SLOTS = select(4, 1, GATES == 1);

// What R multiplies: the hidden state, perhaps quantised or reset.
var<workgroup> recalled: array<f32, 2048>;
// Products for each slice of the state, gate and four units.
var<workgroup> partial: array<vec4f, WORKGROUP_SIZE>;
// The bits of the state's greatest size above 0, and below.
var<workgroup> extent: array<atomic<u32>, 2>;

var<private> direction: i32;
var<private> state_scale: f32;

fn column_of(gate: i32, unit: i32) -> i32 { return (direction * GATES + gate) * u.size + unit; }

fn state_row(sample: i32) -> i32 {
  return select(direction * u.batch + sample, sample * u.directions + direction, u.is_batch_first != 0);
}

fn old_hidden_at(sample: i32, unit: i32) -> f32 {
#if old_hidden_FLOAT
  return load_old_hidden(state_row(sample) * u.size + unit);
#else
  return 0.0;
#endif
}

// Fills `partial` for the gates from `first_gate` to before `end_gate`.
fn multiply(invocation: i32, first_unit: i32, first_gate: i32, end_gate: i32) {
  let quads = u.width / 4;
  let unit = first_unit + invocation % quads * 4;
  let gate = invocation / quads % GATE_SLOTS;
  let slices = WORKGROUP_SIZE / (quads * GATE_SLOTS);
  var sums = vec4f();
  if (unit < u.size && gate >= first_gate && gate < end_gate) {
#if !r_FLOAT
    let zeros = load4_terms(u.zeros + column_of(gate, unit));
#endif
    let start = index_r(Place(vec4i(gate * u.size + unit, 0, direction, 0), vec4i()));
    for (var k = invocation / (quads * GATE_SLOTS); k < u.size; k += slices) {
#if r_VECTORS
      let weights = vec4f(load4_r(start + k * u.r_strides.near.y));
#else
      let weights = vec4f(gather4_r(start + k * u.r_strides.near.y, u.r_strides.near.x));
#endif
#if r_FLOAT
      sums += weights * recalled[k];
#else
      sums += (weights - zeros) * recalled[k];
#endif
    }
  }
  workgroupBarrier();
  partial[invocation] = sums;
  workgroupBarrier();
}

// The two products of a unit with their biases, a number for each gate.
struct Products { from_input: vec4f, from_state: vec4f }

fn products_of(invocation: i32, unit: i32, input_row: i32) -> Products {
  let quads = u.width / 4;
  var products = Products();
  for (var gate = 0; gate < GATES; gate++) {
    var sum = 0.0;
    for (var at = gate * quads + invocation / 4; at < WORKGROUP_SIZE; at += quads * GATE_SLOTS) {
      sum += partial[at][invocation % 4];
    }
#if !r_FLOAT
    sum *= load_terms(u.scales + column_of(gate, unit)) * state_scale;
#endif
    products.from_state[gate] = sum;
    products.from_input[gate] = load_from_input(input_row * u.directions * GATES * u.size + column_of(gate, unit));
  }
  if (u.bias >= 0) {
    let at = u.bias + column_of(direction * GATES, unit);
    products.from_input += gather4_terms(at, u.size);
    products.from_state += gather4_terms(at + GATES * u.size, u.size);
  }
  return products;
}

// One of the cell's three functions.
fn evaluated(which: i32, x: vec4f) -> vec4f {
#if USUAL
  if (which == 0 && GATES > 1) { return sigmoid_of(x); }
  return stage_tanh(x, 0.0, 0.0);
#else
  let given = load4_terms((direction * 3 + which) * 3);
  let alpha = given.y;
  let beta = given.z;
  switch (i32(given.x)) {
    case 0: { return sigmoid_of(x); }
    case 1: { return stage_tanh(x, 0.0, 0.0); }
    case 2: { return select(x, vec4f(), x < vec4f()); }
    case 3: { return x / (1.0 + abs(x)); }
    case 4: { return max(x, vec4f()) + log(1.0 + exp_of(-abs(x))); }
    case 5: { return stage_leaky_relu(x, alpha, beta); }
    case 6: { return select(x, vec4f(), x < vec4f(alpha)); }
    case 7: { return select(x, alpha * expm1_of(x), x < vec4f()); }
    case 8: { return stage_affine(x, alpha, beta); }
    case 9: { return alpha * stage_tanh(beta * x, 0.0, 0.0); }
    default: { return stage_hard_sigmoid(x, alpha, beta); }
  }
#endif
}

fn activated(which: i32, x: vec4f) -> vec4f {
#if USUAL
  return evaluated(which, x);
#else
  return evaluated(which, stage_clamp(x, -u.clip, u.clip));
#endif
}

// A unit's hidden state and cell state after a step. A GRU that resets its state has its update
// gate in place of a cell state.
fn stepped(products: Products, unit: i32, state: vec2f) -> vec2f {
  let both = products.from_input + products.from_state;
#if cell_FLOAT
  let peeps = u.peepholes >= 0;
  var peepholes = vec3f();
  if (peeps) { peepholes = gather4_terms(u.peepholes + direction * 3 * u.size + unit, u.size).xyz; }
  let gates = activated(0, select(both, both + vec4f(peepholes, 0.0) * state.y, peeps));
  let forget = select(gates.z, 1.0 - gates.x, u.couples_gates != 0);
  let kept = forget * state.y + gates.x * activated(1, both).w;
  var output = gates.y;
  if (peeps) { output = activated(0, both + peepholes.y * kept).y; }
  return vec2f(output * evaluated(2, vec4f(kept)).x, kept);
#elif RESETS_STATE
  return vec2f((1.0 - state.y) * activated(1, both).z + state.y * state.x, 0.0);
#elif GRU
  let gates = activated(0, both);
  let candidate = activated(1, products.from_input + gates.y * products.from_state).z;
  return vec2f((1.0 - gates.x) * candidate + gates.x * state.x, 0.0);
#else
  return vec2f(activated(0, both).x, 0.0);
#endif
}

fn widen_extent(own: vec2f, x: f32) -> vec2f { return select(max(own, vec2f(x, -x)), own, is_nan(x)); }

// With more than one sample a dispatch is one step, so the others' states are the old ones.
fn quantize_recalled(invocation: i32, sample: i32) {
  var own = vec2f();
  for (var unit = invocation; unit < u.size; unit += WORKGROUP_SIZE) {
    own = widen_extent(own, recalled[unit]);
    for (var other = 0; other < u.batch; other++) {
      if (other != sample) { own = widen_extent(own, old_hidden_at(other, unit)); }
    }
  }
  atomicMax(&extent[0], bitcast<u32>(own.x) & 0x7fffffffu);
  atomicMax(&extent[1], bitcast<u32>(own.y) & 0x7fffffffu);
  workgroupBarrier();
  let quantization = quantization_for(-from_bits(atomicLoad(&extent[1])), from_bits(atomicLoad(&extent[0])));
  state_scale = quantization.scale;
  for (var unit = invocation; unit < u.size; unit += WORKGROUP_SIZE) {
    recalled[unit] = steps_from_zero(vec4f(recalled[unit]), quantization).x;
  }
  workgroupBarrier();
  if (invocation < 2) { atomicStore(&extent[invocation], 0u); }
}

// Each turn gives an invocation one unit, or none.
fn unit_of(invocation: i32, first_unit: i32, turn: i32) -> i32 {
  return select(u.size, first_unit + turn * u.width + invocation, invocation < u.width);
}

fn recall(values: vec4f, invocation: i32) {
  for (var turn = 0; turn < u.turns; turn++) {
    let unit = unit_of(invocation, 0, turn);
    if (unit < u.size) { recalled[unit] = values[turn]; }
  }
  workgroupBarrier();
}

@compute @workgroup_size(WORKGROUP_SIZE)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) index: u32) {
  let invocation = i32(index);
  let sequences = u.directions * u.batch;
  let first_unit = group_number(group) / sequences * u.width * u.turns;
  if (first_unit >= u.size) { return; }
  let sample = group_number(group) % u.batch;
  direction = group_number(group) % sequences / u.batch;
  let length = select(u.steps, i32(load_terms(u.lengths + sample)), u.lengths >= 0);
  let state = state_row(sample) * u.size;

  var hiddens = vec4f();
  var cells = vec4f();
  for (var turn = 0; turn < u.turns; turn++) {
    let unit = min(unit_of(invocation, first_unit, turn), u.size - 1);
    hiddens[turn] = old_hidden_at(sample, unit);
#if old_cell_FLOAT
    cells[turn] = load_old_cell(state + unit);
#endif
  }
  for (var unit = invocation; unit < u.size; unit += WORKGROUP_SIZE) { recalled[unit] = old_hidden_at(sample, unit); }
  workgroupBarrier();

  for (var done = u.first_step; done < u.end_step; done++) {
    let step = select(done, u.steps - 1 - done, direction + u.is_reversed != 0);
    let input_row = select(step * u.batch + sample, sample * u.steps + step, u.is_batch_first != 0);
    if (done > u.first_step) { recall(hiddens, invocation); }
#if !r_FLOAT
    quantize_recalled(invocation, sample);
#endif
#if RESETS_STATE
    var reset = vec4f();
    for (var turn = 0; turn < u.turns; turn++) {
      multiply(invocation, turn * u.width, 0, 2);
      let unit = unit_of(invocation, 0, turn);
      if (unit < u.size) {
        let products = products_of(invocation, unit, input_row);
        let gates = activated(0, products.from_input + products.from_state);
        cells[turn] = gates.x;
        reset[turn] = gates.y * hiddens[turn];
      }
    }
    recall(reset, invocation);
#endif
    for (var turn = 0; turn < u.turns; turn++) {
      multiply(invocation, first_unit + turn * u.width, 2 * RESETS_STATE, GATES);
      let unit = unit_of(invocation, first_unit, turn);
      if (unit < u.size && step < length) {
        let next = stepped(products_of(invocation, unit, input_row), unit, vec2f(hiddens[turn], cells[turn]));
        hiddens[turn] = next.x;
        cells[turn] = next.y;
      }
#if y_FLOAT
      let row = select(step * sequences + state_row(sample), input_row * u.directions + direction, u.is_batch_first != 0);
      if (unit < u.size) { store_y(row * u.size + unit, select(0.0, hiddens[turn], step < length)); }
#endif
    }
  }

  let ends_in_zeros = length == 0 && u.end_step == u.steps;
  for (var turn = 0; turn < u.turns; turn++) {
    let unit = unit_of(invocation, first_unit, turn);
    if (unit >= u.size) { break; }
    store_hidden(state + unit, select(hiddens[turn], 0.0, ends_in_zeros));
#if cell_FLOAT
    store_cell(state + unit, select(cells[turn], 0.0, ends_in_zeros));
#endif
  }
}
