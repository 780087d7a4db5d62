// Small models and checks that the tests of the API share.
import assert from 'node:assert/strict';
import { execFile } from 'node:child_process';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { LinnetError } from 'linnet-onnx';
import { buildModel, node, tensor, vector } from '../support/onnx.js';
import { root } from '../support/toolchain.js';

/** y = x, for an `x` of this declared type. */
export const identity = (type) =>
  buildModel({ inputs: { x: type }, nodes: [node('Identity', 'x', 'y')], outputs: { y: type } });

/** sum = x + w and product = x * w, where w = [1, 2, 3]. */
export const arithmetic = (weight = {}) =>
  buildModel({
    inputs: { x: { type: 'float32', dims: ['batch', 3] } },
    initializers: { w: { ...vector('float32', [1, 2, 3]), ...weight } },
    nodes: [node('Add', 'x w', 'sum', {}, 'add'), node('Mul', 'x w', 'product', {}, 'multiply')],
    outputs: { sum: { type: 'float32', dims: ['batch', 3] }, product: 'float32' },
    metadata: { author: 'Ünï "quoted"' },
  });

/** Doubles `x`, `trips` times over. With ENDLESS trips it never finishes. */
export const doubling = buildModel({
  inputs: { trips: { type: 'int64', dims: [] }, x: { type: 'float32', dims: ['n'] } },
  nodes: [
    node('Loop', 'trips _ x', 'y', {
      body: {
        inputs: ['i', 'go', 'before'],
        nodes: [node('Identity', 'go', 'goOn'), node('Add', 'before before', 'after')],
        outputs: ['goOn', 'after'],
      },
    }),
  ],
  outputs: ['y'],
});
export const ENDLESS = 2n ** 62n;

const SIDE = 384;
const square = (value) =>
  tensor(
    'float32',
    [SIDE, SIDE],
    Array.from({ length: SIDE * SIDE }, (_, i) => value(Math.floor(i / SIDE), i % SIDE)),
  );

/** A product large enough to be shared between threads. It reverses each row of `x`, exactly. */
export const reversal = {
  bytes: buildModel({
    inputs: { x: { type: 'float32', dims: [SIDE, SIDE] } },
    initializers: { w: square((row, column) => Number(row + column === SIDE - 1)) },
    nodes: [node('MatMul', 'x w', 'y')],
    outputs: ['y'],
  }),
  x: square((row, column) => row * SIDE + column),
  y: square((row, column) => row * SIDE + SIDE - 1 - column),
};

/** For assert.throws and assert.rejects. */
export const linnetError = (code, message) => (error) => {
  assert.ok(error instanceof LinnetError, error);
  assert.equal(error.code, code, error.message);
  assert.match(error.message, message);
  return true;
};

/** A folder with these files, which goes when the test ends. */
export function folderWith(t, files = {}) {
  const folder = mkdtempSync(join(tmpdir(), 'linnet-'));
  t.after(() => rmSync(folder, { recursive: true }));
  for (const [name, content] of Object.entries(files)) writeFileSync(join(folder, name), content);
  return folder;
}

/** What a module prints in a Node of its own, which must exit by itself. */
export async function printedBy(source, flags = []) {
  const parameters = [...flags, '--input-type=module', '-e', source];
  const options = { cwd: root, timeout: 120e3 };
  return (await promisify(execFile)(process.execPath, parameters, options)).stdout.trim();
}
