// What Pack, Unpack, DequantizePacked and GroupedMatMul refuse. The peer lacks them, so their
// results are checked against ONNX's reference, in tests/conformance/corners/referenced.py.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { oneNode, run } from '../support/differential.js';
import { scalar, tensor, vector } from '../support/onnx.js';

const refuses = (operator, inputs, attributes, message) =>
  assert.rejects(run(oneNode(operator, inputs, attributes, { opset: 29 })), message);
const bytes = (...values) => vector('uint8', values);

test('Pack refuses an unclear width, and codes that do not fit it', async () => {
  for (const attributes of [{}, { radix: 3 }, { bits: 2, group_size: 2 }]) {
    await refuses('Pack', [bytes(1)], attributes, /either 'bits', or both/);
  }
  await refuses('Pack', [bytes(1)], { radix: 3, group_size: 40 }, /does not fit an int64/);
  await refuses('Pack', [bytes(1, 8)], { bits: 3 }, /a code is 8, expected below 8/);
});

test('Unpack refuses a count that its words do not hold, and fields that are too large', async () => {
  const ternary = { radix: 3, group_size: 5 };
  const count = (value) => scalar('int64', value);
  await refuses(
    'Unpack',
    [bytes(1), count(6)],
    ternary,
    /6 codes take 2 words, but the axis has 1/,
  );
  await refuses('Unpack', [bytes(1), count(-1)], ternary, /-1/);
  await refuses('Unpack', [bytes(243), count(5)], ternary, /more than 5 digits/);
});

test('DequantizePacked refuses unknown formats and partial blocks', async () => {
  const block = [tensor('uint8', [18], () => 0)];
  const attempt = (format, shape, message) =>
    refuses('DequantizePacked', block, { format, shape }, message);
  await attempt('q4_0', [32], /'q4_0', expected one of: gguf:q4_0 /);
  await attempt('gguf:q4_0', [2, 16], /multiple of 32/);
  await attempt('gguf:q4_0', [2, 32], /x has shape \[18\], expected \[36\]/);
});

test('GroupedMatMul refuses a group that does not exist', async () => {
  const factors = [tensor('float32', [1, 1], [1]), tensor('float32', [2, 1, 1], [1, 2])];
  for (const group of [-1, 2]) {
    const inputs = [...factors, tensor('int32', [1, 1], [group])];
    await refuses('GroupedMatMul', inputs, {}, /but there are 2 groups/);
  }
});
