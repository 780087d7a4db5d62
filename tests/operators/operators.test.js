import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { test } from 'node:test';
import { load } from 'linnet-onnx';
import { buildModel, float, floats, int, ints, node, scalar, strings } from '../support/onnx.js';
import { onnxPython } from '../support/toolchain.js';
import { rows } from './rows.js';
import { table, tablePath } from './table.js';

const REFUSED = ['Gradient'];
// The loader turns a Constant into a value, and ImageDecoder is in JavaScript. ONNX's cases check both.
const WITHOUT_ROW = [...REFUSED, 'Constant', 'ImageDecoder'];
// The schema lets Col2Im take strings, but does not say how to add them.
const UNDEFINED = ['Col2Im-18 lacks string for input'];
const UNREAD = [
  // They ask for a least precision, and Linnet computes in float32 or wider.
  ...['Attention softmax_precision', 'GroupNormalization stash_type', 'Range stash_type'],
  // They leave the engine a choice, or give the type of nothing.
  ...['LinearAttention chunk_size', 'TopK sorted', 'Optional type', 'SequenceEmpty dtype'],
  // They are read only beside another attribute.
  ...['CastMap max_map', 'StringNormalizer is_case_sensitive'],
  // Letter cases are Unicode's in every locale.
  'StringNormalizer locale',
].sort();
const OLDEST_OPSETS = { 'ai.onnx': 6 };

const schemas = JSON.parse(onnxPython('tests/operators/schemas.py'));
const isSameOperator = (a, b) => a.domain === b.domain && a.name === b.name;

/** The opsets in which a version is the operator's current one. */
function opsetsOf(schema) {
  const family = schemas.filter(({ domain }) => domain === schema.domain);
  const later = family.filter((other) => other.name === schema.name && other.since > schema.since);
  const newest = Math.max(...family.map(({ since }) => since));
  const end = Math.min(newest + 1, ...later.map(({ since }) => since));
  const first = Math.max(schema.since, OLDEST_OPSETS[schema.domain] ?? 1);
  return Array.from({ length: end - first }, (_, index) => first + index);
}

/** What the engine calls a schema's type. A full optional is just its content. */
function kindsOf(type) {
  const [, outer, inner] = /^(\w+)\((.*)\)$/.exec(type);
  if (outer === 'optional') return [...kindsOf(inner), 'none'];
  if (outer === 'tensor') return [{ float: 'float32', double: 'float64' }[inner] ?? inner];
  return [outer === 'seq' ? 'sequence' : outer];
}

function* gapsOf(schema, row) {
  if (row.outputs < Math.min(schema.outputs, 255)) yield `has ${row.outputs} outputs`;
  for (const [index, { name, option, types }] of schema.inputs.entries()) {
    const taken = row.inputs[index] ?? (row.variadic ? row.inputs.at(-1) : []);
    const missing = new Set(types.flatMap(kindsOf).filter((kind) => !taken.includes(kind)));
    if (missing.size) yield `lacks ${[...missing].join(', ')} for ${name}`;
    if (option === 'Optional' && index < row.required) yield `requires ${name}`;
    if (option === 'Variadic' && !row.variadic) yield `takes only one ${name}`;
  }
}

test('every version of every ONNX operator has a row that takes all its inputs and types', () => {
  assert.ok(schemas.length > 600);
  const gaps = new Set();
  for (const schema of schemas) {
    if (schema.deprecated || WITHOUT_ROW.includes(schema.name)) continue;
    for (const opset of opsetsOf(schema)) {
      const row = rows.find(
        (r) => isSameOperator(r, schema) && r.since <= opset && opset <= r.until,
      );
      for (const gap of row ? gapsOf(schema, row) : ['has no row']) {
        gaps.add(`${schema.name}-${schema.since} ${gap}`);
      }
    }
  }
  assert.deepEqual([...gaps].sort(), UNDEFINED);
});

const SAMPLES = {
  FLOAT: float(1),
  INT: int(1),
  STRING: 'TF',
  FLOATS: floats([1]),
  INTS: ints([1]),
  STRINGS: strings(['a']),
  TENSOR: scalar('float32', 1),
};

/** The error at load of a node with these attributes, and samples for other required ones. */
async function refusalOf(schema, opset, given) {
  const required = schema.attributes.filter((attribute) => attribute.required);
  const samples = Object.fromEntries(required.map(({ name, kind }) => [name, SAMPLES[kind]]));
  const inputs = Array(schema.leastInputs).fill('x');
  const domain = schema.domain === 'ai.onnx' ? '' : schema.domain;
  const operator = domain ? `${domain}.${schema.name}` : schema.name;
  const bytes = buildModel({
    opset: { [domain]: opset },
    inputs: { x: 'float32' },
    nodes: [node(operator, inputs, 'y', { ...samples, ...given })],
    outputs: ['y'],
  });
  const loading = load(bytes, { threads: 1, optimize: false });
  return loading.then((model) => model.dispose()).catch((error) => error.message);
}

// An attribute of the wrong kind is an error just if the operator reads it.
test('the newest version of every operator reads all its attributes', async () => {
  const unread = [];
  let read = 0;
  for (const schema of schemas) {
    const opset = opsetsOf(schema).at(-1);
    const isNewest = rows.some((row) => isSameOperator(row, schema) && row.newest === opset);
    if (!isNewest || schema.deprecated) continue;
    for (const { name, kind } of schema.attributes) {
      const refusal = await refusalOf(schema, opset, {
        [name]: kind === 'STRINGS' ? int(1) : SAMPLES.STRINGS,
      });
      if (!refusal) unread.push(`${schema.name} ${name}`);
      if (refusal?.includes(`'${name}' is a`)) read++;
    }
  }
  // The samples do not make every node valid, and another error may come first.
  assert.ok(read > 350);
  assert.deepEqual(unread.sort(), UNREAD);
});

test('no two rows serve the same version', () => {
  const overlaps = (a, b) =>
    a !== b && isSameOperator(a, b) && a.since <= b.until && b.since <= a.until;
  const doubled = rows.filter((row) => rows.some((other) => overlaps(row, other)));
  assert.deepEqual(
    doubled.map(({ name }) => name),
    [],
  );
});

test('docs/operators.md is current', () => {
  assert.ok(readFileSync(tablePath, 'utf8') === table, 'run `npm run operators`');
});
