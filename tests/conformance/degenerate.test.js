// Empty and rank-0 tensors through the operators. NATIVE=1 runs them under ASan and UBSan.
import assert from 'node:assert/strict';
import { join } from 'node:path';
import { test } from 'node:test';
import { runModel } from '../support/differential.js';
import { assertClose } from '../support/onnx.js';
import { root } from '../support/toolchain.js';
import { nodeCasesFolder, readCase, writtenCases } from './cases.js';

const cases = await writtenCases(
  'degenerate',
  [join(root, 'tests/conformance/degenerate.py')],
  nodeCasesFolder,
);

// The reference answers these, though the specification gives no answer or another one.
const DISPUTED = [
  // An axis that a scalar lacks.
  /(argm(ax|in)|global.*pool|(layer_|rms_|l[12p])normalization).*scalar/,
  // Inputs whose shapes no longer agree.
  /(attention_23|instancenorm|maxunpool|nonmaxsuppression|reversesequence|sce).*first/,
  /nonmaxsuppression.*all_0|scatternd.*element_indices.al/,
  // An index into nothing, and a window of padding alone.
  /(gather_2d_indices|roialign).*all_0|lppool_2d_pads.*_[23]|globallppool.*_[234]$/,
  // An operator that the native builds lack.
  /image_decoder/,
  // The maximum of nothing is the lowest value, so false.
  /reduce_max_bool_inputs.first_1/,
];

/** What is wrong with the engine's answer, if anything. */
async function faultOf(testCase, optimize) {
  const { bytes, dataSets, tolerance } = readCase(testCase);
  const [{ feeds, expected }] = dataSets;
  const isSettled =
    Object.keys(expected).length > 0 && !DISPUTED.some((pattern) => pattern.test(testCase.name));
  try {
    const options = { optimize, threads: 1, ...(process.env.NATIVE && { native: true }) };
    const outputs = await runModel(bytes, feeds, options);
    if (isSettled) assertClose({ ...outputs }, expected, tolerance, 'outputs');
    return undefined;
  } catch (error) {
    const isRefusal = /^(RUN_FAILED|INVALID_MODEL|UNSUPPORTED)$/.test(error.code) && !error.cause;
    return isRefusal && !isSettled ? undefined : `${testCase.name}: ${error.message}`;
  }
}

for (const optimize of [true, false]) {
  test(`each gets ONNX's answer, or else any answer or a refusal: optimize ${optimize}`, async () => {
    assert.ok(cases.length > 1500);
    const faults = [];
    for (const testCase of cases) faults.push(await faultOf(testCase, optimize));
    assert.ok(!faults.some(Boolean), faults.filter(Boolean).join('\n'));
  });
}
