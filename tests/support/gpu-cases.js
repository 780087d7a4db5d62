// For tests that a case's work is done on the GPU, and comes out as on the CPU.
import assert from 'node:assert/strict';
import { load } from 'linnet-onnx';
import { modelOf, run } from './differential.js';
import { counted } from './gpu.js';
import { assertClose, node } from './onnx.js';

export const EXACT = { rtol: 0, atol: 0 };

/** The case with each feed passed through a node, so that its own nodes find them on the GPU. */
export function withFeedsOnGpu({ nodes, feeds, ...rest }) {
  const names = Object.keys(feeds);
  const copies = names.map((name) => node('Where', ['yes', `${name}_fed`, `${name}_fed`], [name]));
  const fed = Object.fromEntries(names.map((name) => [`${name}_fed`, feeds[name]]));
  const yes = { type: 'bool', dims: [], data: Uint8Array.of(1) };
  return { ...rest, nodes: [...copies, ...nodes], feeds: { ...fed, yes } };
}

export const openOnGpu = (testCase) => load(modelOf(testCase), { device: 'gpu' });

/** Returns the counts of one run. */
export async function agreesOnGpu(testCase, tolerance = EXACT) {
  const label = testCase.nodes.at(-1).operator;
  using model = await openOnGpu(testCase);
  const expected = await run(testCase, { device: 'cpu', threads: 1 });
  const counts = await counted(async () =>
    assertClose(await model.run(testCase.feeds), expected, tolerance, label),
  );
  const devices = (await model.profile(testCase.feeds)).map(({ device }) => device);
  assert.deepEqual(new Set(devices), new Set(['gpu']), `${label} left work to the CPU`);
  return counts;
}
