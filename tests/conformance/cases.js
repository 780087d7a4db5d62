// Cases in the layout of ONNX's backend tests: a folder with model.onnx and data sets of .pb files.
import { createHash } from 'node:crypto';
import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { assertClose } from '../support/compare.js';
import { cached } from '../support/download.js';
import { decode, readValue } from '../support/protobuf.js';
import { olderOnnxCases, onnxPython, root } from '../support/toolchain.js';

const SUITES = ['node', 'simple', 'pytorch-converted', 'pytorch-operator'];

// As in onnx/backend/test/loader.
const TOLERANCE = { rtol: 1e-3, atol: 1e-7 };

// Where the exact answer is 0, these two store 1.9e-7: the error of a transform in float32. Linnet
// computes in float64 and gives 1e-15.
const WIDER_TOLERANCES = {
  'node/test_dft_inverse': { ...TOLERANCE, atol: 1e-6 },
  'node/test_dft_inverse_opset19': { ...TOLERANCE, atol: 1e-6 },
};

const casesIn = (folder, suite) =>
  readdirSync(folder).map((name) => ({ name: `${suite}/${name}`, folder: join(folder, name) }));

export const backendCases = SUITES.flatMap((suite) =>
  casesIn(join(olderOnnxCases(), suite), suite),
);

/** The cases that the first of these scripts writes, kept until one of them changes. */
export async function writtenCases(suite, scripts, ...parameters) {
  const hash = createHash('sha256');
  for (const script of scripts) hash.update(readFileSync(script));
  const folder = await cached(
    join(root, 'build', suite, hash.digest('hex').slice(0, 16)),
    (scratch) => {
      onnxPython(scripts[0], ...parameters, join(scratch, 'cases'));
      return join(scratch, 'cases');
    },
  );
  return casesIn(folder, suite);
}

const corners = join(root, 'tests/conformance/corners');
const cornerScripts = ['cases.py', ...readdirSync(corners).filter((file) => file.endsWith('.py'))];
export const cornerCases = await writtenCases(
  'corners',
  cornerScripts.map((file) => join(corners, file)),
);
export const allCases = [...backendCases, ...cornerCases];

function readDataSet(folder, graph, byName) {
  const files = readdirSync(folder);
  const read = (prefix, declarations) =>
    Object.fromEntries(
      files
        .filter((file) => file.startsWith(prefix))
        .map((_, index) => {
          const bytes = readFileSync(join(folder, `${prefix}_${index}.pb`));
          const { name, type } = byName ? decode('TensorProto', bytes) : declarations[index];
          return [name, readValue(bytes, type)];
        }),
    );
  const defaults = new Set(graph.initializer.map(({ name }) => name));
  const required = graph.input.filter(({ name }) => !defaults.has(name));
  return { feeds: read('input', required), expected: read('output', graph.output) };
}

/** `{ bytes, dataSets: [{ feeds, expected }], tolerance, isSeeded }` */
export function readCase({ name, folder }) {
  const bytes = readFileSync(join(folder, 'model.onnx'));
  const { graph } = decode('ModelProto', bytes);
  const dataSets = readdirSync(folder)
    .filter((entry) => entry.includes('_data_set_'))
    .map((entry) => readDataSet(join(folder, entry), graph, entry.startsWith('override')));
  const isSeeded = graph.node.some(({ attribute }) => attribute.some((a) => a.name === 'seed'));
  return { bytes, dataSets, tolerance: WIDER_TOLERANCES[name] ?? TOLERANCE, isSeeded };
}

/**
 * Why the case fails on the model that `open(bytes)` gives, or undefined if it passes. Each data
 * set runs twice, because a later run reuses what an earlier one left; but a seed settles only
 * the first run's random numbers.
 */
export async function failureOf({ bytes, dataSets, tolerance, isSeeded }, open) {
  let model;
  try {
    model = await open(bytes);
    for (const { feeds, expected } of isSeeded ? dataSets : [...dataSets, ...dataSets]) {
      assertClose({ ...(await model.run(feeds)) }, expected, tolerance, 'outputs');
    }
    return undefined;
  } catch (error) {
    return `${error.code === 'ERR_ASSERTION' ? 'WRONG' : (error.code ?? error.name)}: ${error.message}`;
  } finally {
    await model?.dispose();
  }
}
