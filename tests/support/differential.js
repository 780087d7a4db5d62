// Runs small graphs on every binary, with `optimize` on and off, against onnxruntime-web or
// against stated values.
//
//     differential('Softmax', 50, (random) => {
//       const x = random.tensor('float32', random.dims(random.int(1, 4)));
//       return oneNode('Softmax', [x], { axis: -1 }, { opset: random.pick([11, 13]) });
//     });
//
//     test('Neg of int8 wraps', () =>
//       check(oneNode('Neg', [scalar('int8', -128)], {}, { expected: [scalar('int8', -128)] })));
//
// SEED=17 repeats one seed, and SEEDS=1000 tries more of them. NATIVE=1 also runs every case under
// ASan and UBSan, after `./build.sh native`. CORPUS=folder only saves the cases, as fuzzing seeds.
import { test } from 'node:test';
import { inspect } from 'node:util';
import { load } from 'linnet-onnx';
import { saveSeed } from '../fuzz/seed.js';
import { loadNatively } from '../native/engine.js';
import { configurations } from './binaries.js';
import { assertRanOnGpu } from './gpu-placement.js';
import { assertClose, buildModel, createRandom, node } from './onnx.js';

export { binaries, configurations, threaded } from './binaries.js';

const checkedConfigurations = [
  ...configurations,
  ...(process.env.NATIVE ? [true, false] : []).map((optimize) => ({
    name: `native, optimize ${optimize ? 'on' : 'off'}`,
    options: { native: true, optimize },
  })),
];

/** Loads, runs once and disposes. `options` are those of `load`. `after` is given the model. */
export async function runModel(bytes, feeds, options = { threads: 1 }, after = () => {}) {
  const model = await (options.native ? loadNatively : load)(bytes, options);
  try {
    const outputs = await model.run(feeds);
    await after(model);
    return outputs;
  } finally {
    await model.dispose();
  }
}

/** The model of a case. Its inputs are declared as its feeds are, unless it has `inputs`. */
export const modelOf = ({ feeds = {}, ...graph }) => buildModel({ inputs: feeds, ...graph });

/** One run of a case, for tests that look at the outputs or the error themselves. */
export const run = (testCase, options) =>
  runModel(modelOf(testCase), testCase.feeds ?? {}, options);

/** Marks an input of `oneNode` as an initializer. */
export const constant = (value) => ({ constant: value });

/**
 * A case of one node. An input is a value, `constant(tensor)`, or null to omit it. They are named
 * x0, x1, ... and the outputs y0, y1, .... `rest` takes `outputs` (how many), `expected` (a list),
 * and whatever else a case may have.
 */
export function oneNode(operator, inputs, attributes = {}, rest = {}) {
  const { expected, outputs: count = expected?.length ?? 1, ...others } = rest;
  const [feeds, initializers] = [{}, {}];
  const names = inputs.map((input, index) => {
    if (input?.constant) initializers[`x${index}`] = input.constant;
    else if (input) feeds[`x${index}`] = input;
    return input ? `x${index}` : '';
  });
  const outputs = Array.from({ length: count }, (_, index) => `y${index}`);
  return {
    nodes: [node(operator, names, outputs, attributes)],
    feeds,
    initializers,
    outputs,
    expected: expected && Object.fromEntries(expected.map((value, at) => [outputs[at], value])),
    ...others,
  };
}

async function peerOutputs(bytes, feeds, peerMayLack) {
  // Imported late: it takes a second to start, and cases with stated values do without it.
  const { runPeer } = await import('./peer.js');
  try {
    return await runPeer(bytes, feeds);
  } catch (error) {
    if (peerMayLack && /Could not find an implementation/.test(error.message)) return undefined;
    throw new Error(`onnxruntime refuses the case: ${error.message ?? error}`);
  }
}

function explain(error, context) {
  const explained = new Error(`${context}: ${error.message}`);
  return Object.assign(explained, { code: error.code });
}

/**
 * Checks one case: a description as for `buildModel`, with these besides.
 *
 * - `feeds`: `{ name: value }`.
 * - `expected`: `{ name: value }`, in place of the peer's outputs.
 * - `tolerance`: as for `assertClose`.
 * - `peerMayLack`: skip the case if the peer has no kernel for its types.
 *
 * Resolves to whether it compared anything.
 */
export async function check(testCase) {
  const { feeds = {}, tolerance, peerMayLack } = testCase;
  const bytes = modelOf(testCase);
  if (process.env.CORPUS) {
    saveSeed(process.env.CORPUS, bytes, feeds);
    return true;
  }
  const expected = testCase.expected ?? (await peerOutputs(bytes, feeds, peerMayLack));
  if (!expected) return false;
  const checkPlacement = async (model) =>
    model.device === 'gpu' && assertRanOnGpu(testCase, await model.profile(feeds));
  for (const { name, options } of checkedConfigurations) {
    try {
      const outputs = await runModel(bytes, feeds, options, checkPlacement);
      assertClose({ ...outputs }, expected, tolerance, 'outputs');
    } catch (error) {
      throw explain(error, name);
    }
  }
  return true;
}

/** Declares a test that checks `makeCase(random)` for `count` seeds. At least half must compare. */
export function differential(name, count, makeCase) {
  const { SEED, SEEDS = count } = process.env;
  const seeds = SEED ? [Number(SEED)] : Array.from({ length: Number(SEEDS) }, (_, at) => at + 1);
  test(name, async () => {
    let compared = 0;
    for (const seed of seeds) {
      const testCase = await makeCase(createRandom(seed), seed);
      try {
        if (await check(testCase)) compared++;
      } catch (error) {
        const shown = inspect(testCase, {
          depth: 6,
          maxArrayLength: 12,
          breakLength: 160,
          compact: 6,
        });
        throw new Error(`SEED=${seed}: ${error.message}\n${shown}`);
      }
    }
    if (compared < seeds.length / 2) {
      throw new Error(`the peer ran only ${compared} of ${seeds.length} cases`);
    }
  });
}
