// Time steps [u.first_step, u.end_step) of an RNN, GRU or LSTM; see device/jobs/recurrent.h. A step
// multiplies the hidden state, which is in workgroup memory, by R, and then applies the gates. A
// workgroup updates TURNS times WIDTH of the SIZE units of one sample in one direction. If that is
// not all of them, a dispatch is one step.
#include divide
#include stages
#include dynamic_range

const WORKGROUP_SIZE = 256;
// An invocation multiplies four units of one gate by one slice of the state. It loads BATCH rows of
// R at once, so that it waits for memory only once for all of them.
const SLICES = WORKGROUP_SIZE * 4 / WIDTH / GATE_SLOTS;
const BATCH = 16;
const BATCHES = (SIZE + BATCH - 1) / BATCH;

// What R multiplies: the hidden state, perhaps quantised or reset.
var<workgroup> operand: array<f32, BATCHES * BATCH>;
// Products for each slice, gate and unit.
var<workgroup> partial: array<array<f32, WIDTH>, SLICES * GATE_SLOTS>;
// The bits of the state's greatest size above 0, and below.
var<workgroup> extent: array<atomic<u32>, 2>;

var<private> direction: i32;
var<private> state_scale: f32;

fn column_of(gate: i32, unit: i32) -> i32 { return (direction * GATES + gate) * SIZE + unit; }

fn state_row(sample: i32) -> i32 {
  return select(direction * u.batch + sample, sample * u.directions + direction, u.is_batch_first != 0);
}

fn old_hidden_at(sample: i32, unit: i32) -> f32 {
#if old_hidden_FLOAT
  return load_old_hidden(state_row(sample) * SIZE + unit);
#else
  return 0.0;
#endif
}

// Whether a batch has an ith row. This is constant, but for the end of a last batch that is short.
fn is_unit(first: i32, i: i32) -> bool { return (i <= (SIZE - 1) % BATCH) | (first + i < SIZE); }

// Fills `partial` for the gates from `first_gate` to before `end_gate`.
fn multiply(invocation: i32, first_unit: i32, first_gate: i32, end_gate: i32) {
  let own = 4 * (u32(invocation) % (WIDTH / 4));
  let line = u32(invocation) / (WIDTH / 4);
  let unit = first_unit + i32(own);
  let gate = i32(line % GATE_SLOTS);
  var sums = vec4f();
  if (unit < SIZE && gate >= first_gate && gate < end_gate) {
    let columns = min(unit + vec4i(0, 1, 2, 3), vec4i(SIZE - 1));
#if r_FLOAT
    let zeros = vec4f();
#else
    let zeros = load_each_terms(u.zeros + column_of(gate, 0) + columns);
#endif
    let starts = direction * u.r_strides.near.z + (gate * SIZE + columns) * u.r_strides.near.x;
    for (var batch = line / GATE_SLOTS; batch < BATCHES; batch += SLICES) {
      let first = i32(batch) * BATCH;
      let first_row = first * u.r_strides.near.y;
      var weights = array<r_type4, BATCH>();
      var state = array<f32, BATCH>();
#for i in BATCH
      let row = first_row + select(0, i * u.r_strides.near.y, is_unit(first, i));
#if r_VECTORS
      weights[i] = load4_r(starts.x + row);
#else
      weights[i] = load_each_r(starts + row);
#endif
#endfor
#for i in BATCH
      state[i] = operand[first + i];
#endfor
#for i in BATCH
      sums = select(sums, fma(vec4f(weights[i]) - zeros, vec4f(state[i]), sums), is_unit(first, i));
#endfor
    }
  }
  workgroupBarrier();
#for i in 4
  partial[line][own + i] = sums[i];
#endfor
  workgroupBarrier();
}

// The two products of a unit with their biases, a number for each gate.
struct Products { from_input: vec4f, from_state: vec4f }

fn products_of(invocation: i32, unit: i32, input_row: i32) -> Products {
  let columns = column_of(0, unit) + min(vec4i(0, 1, 2, 3), vec4i(GATES - 1)) * SIZE;
  var products = Products(load_each_from_input(input_row * u.directions * GATES * SIZE + columns), vec4f());
  // Without a bias these are unused, but loading them regardless saves a wait.
  let has_bias = u.bias >= 0;
  let bias_at = u.bias + direction * GATES * SIZE + columns;
  let input_bias = load_each_terms(select(vec4i(), bias_at, has_bias));
  let state_bias = load_each_terms(select(vec4i(), bias_at + GATES * SIZE, has_bias));
#if !r_FLOAT
  let scales = load_each_terms(u.scales + columns) * state_scale;
#endif
  var slices = array<vec4f, SLICES>();
#for slice in SLICES
#for gate in GATES
  slices[slice][gate] = partial[slice * GATE_SLOTS + gate][invocation];
#endfor
#endfor
#for slice in SLICES
  products.from_state += slices[slice];
#endfor
#if !r_FLOAT
  products.from_state *= scales;
#endif
  products.from_input += select(vec4f(), input_bias, has_bias);
  products.from_state += select(vec4f(), state_bias, has_bias);
  return products;
}

// One of the cell's three functions.
fn evaluated(which: i32, x: vec4f) -> vec4f {
#if USUAL
  if (which == 0 && GATES > 1) { return sigmoid_of(x); }
  return stage_tanh(x, 0.0, 0.0);
#else
  let given = load_each_terms((direction * 3 + which) * 3 + vec4i(0, 1, 2, 2));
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
  if (peeps) { peepholes = load_each_terms(u.peepholes + (direction * 3 + vec4i(0, 1, 2, 2)) * SIZE + unit).xyz; }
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
fn quantize_operand(invocation: i32, sample: i32) {
  var own = vec2f();
  for (var unit = invocation; unit < SIZE; unit += WORKGROUP_SIZE) {
    own = widen_extent(own, operand[unit]);
    for (var other = 0; other < u.batch; other++) {
      if (other != sample) { own = widen_extent(own, old_hidden_at(other, unit)); }
    }
  }
  atomicMax(&extent[0], bitcast<u32>(own.x) & 0x7fffffffu);
  atomicMax(&extent[1], bitcast<u32>(own.y) & 0x7fffffffu);
  workgroupBarrier();
  let quantization = quantization_for(-from_bits(atomicLoad(&extent[1])), from_bits(atomicLoad(&extent[0])));
  state_scale = quantization.scale;
  for (var unit = invocation; unit < SIZE; unit += WORKGROUP_SIZE) {
    operand[unit] = steps_from_zero(vec4f(operand[unit]), quantization).x;
  }
  workgroupBarrier();
  if (invocation < 2) { atomicStore(&extent[invocation], 0u); }
}

// Each turn gives an invocation one unit, or none.
fn unit_of(invocation: i32, first_unit: i32, turn: i32) -> i32 {
  return select(SIZE, first_unit + turn * WIDTH + invocation, invocation < WIDTH);
}

fn set_operand(values: vec4f, invocation: i32) {
  for (var turn = 0; turn < TURNS; turn++) {
    let unit = unit_of(invocation, 0, turn);
    if (unit < SIZE) { operand[unit] = values[turn]; }
  }
  workgroupBarrier();
}

@compute @workgroup_size(WORKGROUP_SIZE)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) index: u32) {
  let invocation = i32(index);
  let sequences = u.directions * u.batch;
  let by_sequences = divide(group_number(group), sequences);
  let first_unit = by_sequences.quotient * WIDTH * TURNS;
  if (first_unit >= SIZE) { return; }
  direction = i32(by_sequences.remainder >= u.batch);
  let sample = by_sequences.remainder - direction * u.batch;
  var length = u.steps;
  if (u.lengths >= 0) { length = i32(load_terms(u.lengths + sample)); }
  let state = state_row(sample) * SIZE;

  var hiddens = vec4f();
  var cells = vec4f();
  for (var turn = 0; turn < TURNS; turn++) {
    let unit = min(unit_of(invocation, first_unit, turn), SIZE - 1);
    hiddens[turn] = old_hidden_at(sample, unit);
#if old_cell_FLOAT
    cells[turn] = load_old_cell(state + unit);
#endif
  }
  for (var unit = invocation; unit < SIZE; unit += WORKGROUP_SIZE) { operand[unit] = old_hidden_at(sample, unit); }
  workgroupBarrier();

  for (var done = u.first_step; done < u.end_step; done++) {
    let step = select(done, u.steps - 1 - done, direction + u.is_reversed != 0);
    let input_row = select(step * u.batch + sample, sample * u.steps + step, u.is_batch_first != 0);
    if (done > u.first_step) { set_operand(hiddens, invocation); }
#if !r_FLOAT
    quantize_operand(invocation, sample);
#endif
#if RESETS_STATE
    var reset = vec4f();
    for (var turn = 0; turn < TURNS; turn++) {
      multiply(invocation, turn * WIDTH, 0, 2);
      let unit = unit_of(invocation, 0, turn);
      if (unit < SIZE) {
        let products = products_of(invocation, unit, input_row);
        let gates = activated(0, products.from_input + products.from_state);
        cells[turn] = gates.x;
        reset[turn] = gates.y * hiddens[turn];
      }
    }
    set_operand(reset, invocation);
#endif
    for (var turn = 0; turn < TURNS; turn++) {
      multiply(invocation, first_unit + turn * WIDTH, 2 * RESETS_STATE, GATES);
      let unit = unit_of(invocation, first_unit, turn);
      if (unit < SIZE && step < length) {
        let next = stepped(products_of(invocation, unit, input_row), unit, vec2f(hiddens[turn], cells[turn]));
        hiddens[turn] = next.x;
        cells[turn] = next.y;
      }
#if y_FLOAT
      let row = select(step * sequences + state_row(sample), input_row * u.directions + direction, u.is_batch_first != 0);
      if (unit < SIZE) { store_y(row * SIZE + unit, select(0.0, hiddens[turn], step < length)); }
#endif
    }
  }

  let ends_in_zeros = length == 0 && u.end_step == u.steps;
  for (var turn = 0; turn < TURNS; turn++) {
    let unit = unit_of(invocation, first_unit, turn);
    if (unit >= SIZE) { break; }
    store_hidden(state + unit, select(hiddens[turn], 0.0, ends_in_zeros));
#if cell_FLOAT
    store_cell(state + unit, select(cells[turn], 0.0, ends_in_zeros));
#endif
  }
}
