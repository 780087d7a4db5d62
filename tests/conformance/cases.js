// Cases in the layout of ONNX's backend tests: a folder with model.onnx and data sets of .pb files.
import { createHash } from 'node:crypto';
import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { assertClose } from '../support/compare.js';
import { cached } from '../support/download.js';
import { decode, readValue } from '../support/protobuf.js';
import { cache, olderOnnxCases, onnxPackage, onnxPython, root } from '../support/toolchain.js';
import { typeCode } from '../support/types.js';

// As in onnx/backend/test, where a case may state its own, and bfloat16 gets two units in the last
// place.
const TOLERANCE = { rtol: 1e-3, atol: 1e-7 };
const BFLOAT16_RTOL = 2 ** -6;

// Cases whose own atol no right answer meets.
const WIDER_ATOLS = [
  // Where the exact answer is 0, these store 1.9e-7: the error of a transform in float32. Linnet
  // computes in float64 and gives 1e-15.
  [/test_dft_inverse(_opset19)?$/, 1e-6],
  // These inherit an atol of 0 from LogSoftmax, but spell it as Log(ReduceSum(...)) of a sum that
  // rounds to 1.
  [/small_log_probability.*_expanded(_ver18)?$/, TOLERANCE.atol],
];

function toleranceOf({ name, folder }, graph) {
  const stated = join(folder, 'data.json');
  const { rtol, atol } = existsSync(stated) ? JSON.parse(readFileSync(stated)) : TOLERANCE;
  const isBfloat16 = ({ type }) => type?.tensorType?.elemType === typeCode('bfloat16');
  return {
    rtol: graph.output.every(isBfloat16) ? Math.max(rtol, BFLOAT16_RTOL) : rtol,
    atol: WIDER_ATOLS.find(([pattern]) => pattern.test(name))?.[1] ?? atol,
  };
}

const casesIn = (folder, suite) =>
  readdirSync(folder).map((name) => ({ name: `${suite}/${name}`, folder: join(folder, name) }));

/** The folder that the first of these scripts fills, kept until one of them or ONNX changes. */
function writtenFolder(parent, scripts, ...parameters) {
  const hash = createHash('sha256').update([onnxPackage, ...parameters].join());
  for (const script of scripts) hash.update(readFileSync(script));
  return cached(join(parent, hash.digest('hex').slice(0, 16)), (scratch) => {
    onnxPython(scripts[0], ...parameters, join(scratch, 'cases'));
    return join(scratch, 'cases');
  });
}

/** The cases that the first of these scripts writes. */
export const writtenCases = async (suite, scripts, ...parameters) =>
  casesIn(await writtenFolder(join(root, 'build', suite), scripts, ...parameters), suite);

const backend = await writtenFolder(
  join(cache, 'backend-cases'),
  [join(root, 'tests/conformance/backend.py')],
  olderOnnxCases(),
);
export const nodeCasesFolder = join(backend, 'node');
const backendCases = readdirSync(backend).flatMap((suite) => casesIn(join(backend, suite), suite));

const corners = join(root, 'tests/conformance/corners');
const cornerScripts = ['cases.py', ...readdirSync(corners).filter((file) => file.endsWith('.py'))];
const cornerCases = await writtenCases(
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
  return { bytes, dataSets, tolerance: toleranceOf({ name, folder }, graph), isSeeded };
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
