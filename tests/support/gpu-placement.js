// A case that the GPU hands back to the CPU gives the right answer, and tests no shader. So each
// node that a model on the GPU runs on the CPU must have one of the reasons that are stated here.
import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { root } from './toolchain.js';
import { TYPE_NAMES } from './types.js';

/** Those whose GPU column is not "Yes" in the manual, which tests/operators holds to the engine. */
const WITHOUT_SHADER = new Set(
  readFileSync(join(root, 'docs/operators.md'), 'utf8').match(
    /(?<=^\| )\w+(?= \| \d[^|]*\| [^Y])/gm,
  ),
);

const NOT_IN_SHADERS = /float64|DOUBLE|string|complex|float\de|sequence/i;

const isOfIntegers = ({ types }) => /int(32|64)/.test(types);
const hasSecondOutput = ({ outputs }) => outputs.length > 1;
const hasFusedBias = ({ inputs }) => inputs.length > 4;
const reducesOtherThan32Bits = ({ attributes, types }) =>
  attributes.reduction && !/^(float|u?int)32/.test(types);

/** The uses of an operator that its shaders leave out. */
const LIMITS = {
  BatchNormalization: ({ attributes }) => attributes.training_mode,
  Cast: ({ types }) => /int[24]\b/i.test(types),
  ConvInteger: hasFusedBias, // that is too large for the sums, or not one number a channel
  Dropout: (facts) => hasSecondOutput(facts) || facts.inputs.length > 2, // a mask, or training
  Einsum: isOfIntegers,
  GroupQueryAttention: ({ attributes }) => attributes.kv_cache_bit_width,
  MatMul: isOfIntegers,
  MatMulInteger: hasFusedBias,
  MaxPool: hasSecondOutput,
  Pow: isOfIntegers,
  QLinearMatMul: ({ inputs: [, scaleOfA] }) => scaleOfA.length,
  ScatterElements: reducesOtherThan32Bits,
  ScatterND: reducesOtherThan32Bits,
  TopK: ({ outputs: [dims] }) => Math.max(...dims) > 1024,
  Transpose: isOfIntegers, // of a mask that the host reads; it is a view on either device
};

const graphsOf = (graph) => [
  graph,
  ...graph.nodes
    .flatMap(({ attributes = {} }) => Object.values(attributes))
    .filter((value) => value?.nodes)
    .flatMap(graphsOf),
];

function factsOf(testCase) {
  const graphs = graphsOf(testCase);
  const nodes = graphs.flatMap((graph) => graph.nodes);
  const values = graphs.flatMap(({ feeds, initializers }) =>
    Object.values({ ...feeds, ...initializers }),
  );
  const types = [
    ...values.map((value) => value?.type ?? 'sequence'),
    ...nodes.map(({ attributes }) => TYPE_NAMES[attributes?.to - 1] ?? attributes?.to),
  ];
  return { nodes, types: types.join() };
}

const countOf = (dims) => dims?.reduce((a, b) => a * b, 1) ?? 1;

/** `profile` is that of the case, from a model on the GPU. */
export function assertRanOnGpu(testCase, profile) {
  const facts = factsOf(testCase);
  if (NOT_IN_SHADERS.test(facts.types)) return;
  // Arithmetic on a few numbers that give a shape, an index or a condition stays on the host.
  const mayBeSteering = facts.nodes.length > 1 && /int(32|64)|bool/.test(facts.types);
  const isExplained = ({ operator, inputs, outputs }) => {
    const counts = [...inputs, ...outputs].map(countOf);
    const { attributes } = facts.nodes.find((node) => node.operator.endsWith(operator)) ?? {};
    return (
      WITHOUT_SHADER.has(operator) ||
      counts.includes(0) ||
      (mayBeSteering && Math.max(...counts) <= 64) ||
      LIMITS[operator]?.({ ...facts, attributes, inputs, outputs })
    );
  };
  const handedBack = profile.filter((entry) => entry.device === 'cpu' && !isExplained(entry));
  assert.ok(!handedBack.length, `the GPU left this to the CPU: ${JSON.stringify(handedBack[0])}`);
}
