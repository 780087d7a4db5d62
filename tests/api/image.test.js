// linnet-onnx/image where there is no canvas. tests/web/image.test.js has the browsers.
import assert from 'node:assert/strict';
import { createRequire } from 'node:module';
import { test } from 'node:test';
import { load } from 'linnet-onnx';
import { fromImage, toImage } from 'linnet-onnx/image';
import { buildModel, node, tensor } from '../support/onnx.js';
import { CASES, faultsOf, gradient } from '../support/plain-image.js';

const pixels = (width, height, ...bytes) => ({
  width,
  height,
  data: Uint8ClampedArray.from(bytes.flat()),
});
const [RED, GREEN, BLUE] = [
  [255, 0, 0, 255],
  [0, 255, 0, 255],
  [0, 0, 255, 255],
];
const FOUR = pixels(2, 2, RED, GREEN, BLUE, [10, 20, 30, 255]);
const bytesOf = (picture, options) => [...fromImage(picture, { type: 'uint8', ...options }).data];

test('each fit and layout matches a plain computation', () => {
  const faults = CASES.flatMap((each) =>
    faultsOf(each, fromImage(gradient(...each.picture).pixels, each.options)),
  );
  assert.deepEqual(faults, []);
});

test('dims settle the layout and the channels', () => {
  const planes = [255, 0, 0, 10, 0, 255, 0, 20, 0, 0, 255, 30];
  assert.deepEqual(bytesOf(FOUR), planes);
  assert.deepEqual(bytesOf(FOUR, { dims: [3, 2, 2] }), planes);
  assert.deepEqual(bytesOf(FOUR, { dims: [1, 2, 2, 4] }), [...FOUR.data]);
  assert.deepEqual(
    bytesOf(FOUR, { layout: 'nhwc', order: 'bgr' }).slice(-6),
    [255, 0, 0, 30, 20, 10],
  );
  for (const dims of [
    [2, 2],
    [1, 2, 2],
    [2, 2, 1],
    [1, 1, 2, 2],
  ]) {
    assert.deepEqual(bytesOf(FOUR, { dims }), [76, 150, 29, 18]);
  }
  const wide = gradient(6, 5).pixels;
  assert.deepEqual(fromImage(wide, { dims: ['batch', 3, 'height', null] }).dims, [1, 3, 5, 6]);
  assert.deepEqual(fromImage(wide, { dims: [-1, 0, 8, 3] }).dims, [1, 5, 8, 3]);

  const startOf = (dims, layout) => bytesOf(pixels(1, 1, 10, 20, 30), { dims, layout }).slice(0, 2);
  assert.deepEqual(startOf([1, 4, 4, 3]), [10, 20]);
  assert.deepEqual(startOf([1, 3, 4, 4]), [10, 10]);
  assert.deepEqual(startOf([1, 3, 3, 3]), [10, 10]);
  assert.deepEqual(startOf([1, 3, 3, 3], 'nhwc'), [10, 20]);
  assert.deepEqual(startOf([1, 4, 4, 1]), [18, 18]);
  assert.deepEqual(startOf([1, 1, 4, 3]), [18, 18]);
});

test('every byte is normalised and rounded as its type needs, and comes back', () => {
  const ramp = pixels(
    256,
    1,
    ...Array.from({ length: 256 }, (_, byte) => [byte, 255 - byte, 7, 255]),
  );
  const [mean, std] = [
    [0.485, 0.456, 0.406],
    [0.229, 0.224, 0.225],
  ];
  for (const type of ['float32', 'float16', 'float64']) {
    const options = { type, mean, std, order: 'bgr' };
    const plain = tensor(type, [1, 3, 1, 256], (index) => {
      const channel = index >> 8;
      return (ramp.data[4 * (index % 256) + 2 - channel] / 255 - mean[channel]) / std[channel];
    });
    assert.deepEqual(fromImage(ramp, options).data, plain.data);
    assert.deepEqual(toImage(plain, options), ramp);
  }
  for (const std of [1e-6, 1, 1e5]) {
    const plain = tensor('float16', [256], (byte) => byte / 255 / std);
    assert.deepEqual(fromImage(ramp, { type: 'float16', std }).data.slice(0, 256), plain.data);
  }
  for (const [type, least] of [
    ['uint8', 0],
    ['int8', -128],
    ['int32', 0],
  ]) {
    const result = fromImage(ramp, { type });
    assert.deepEqual(result.data.slice(0, 256), tensor(type, [256], (byte) => byte + least).data);
    assert.deepEqual(toImage(result), ramp);
  }
});

test('transparency shows the background, and lends no colour to its neighbours', () => {
  const faint = pixels(2, 1, [0, 0, 0, 0], [255, 0, 0, 51]);
  const layout = 'nhwc';
  assert.deepEqual(bytesOf(faint, { layout }), [255, 255, 255, 255, 204, 204]);
  assert.deepEqual(bytesOf(faint, { layout, background: '#00f' }), [0, 0, 255, 51, 0, 204]);
  assert.deepEqual(bytesOf(faint, { layout, dims: [1, 2, 4] }), [0, 0, 0, 0, 255, 0, 0, 51]);
  const edge = pixels(2, 1, [0, 255, 0, 0], RED);
  assert.deepEqual(bytesOf(edge, { layout, dims: [1, 1, 4] }), [255, 0, 0, 128]);

  const barred = (options) =>
    bytesOf(pixels(1, 1, 50), { layout, dims: [1, 3, 1], fit: 'contain', ...options });
  assert.deepEqual(barred(), [0, 50, 0]);
  assert.deepEqual(barred({ background: 114 }), [114, 50, 114]);
});

test('shrinking averages every pixel, and a crop may pass the edge', () => {
  const stripes = pixels(90, 2, ...Array.from({ length: 180 }, (_, at) => (at % 3 ? 0 : 240)));
  assert.deepEqual(bytesOf(stripes, { dims: [2, 10] }).slice(1, 9), new Array(8).fill(80));
  const crop = { x: 1, y: 1, width: 2, height: 1 };
  assert.deepEqual(bytesOf(FOUR, { crop, layout: 'nhwc' }), [10, 20, 30, 255, 255, 255]);
  assert.deepEqual(fromImage(FOUR, { crop }).region, crop);
  assert.deepEqual(bytesOf(FOUR, { crop: { ...crop, x: -9 } }), new Array(6).fill(255));
});

test('a mask is drawn in grey, or as the opacity of a colour', () => {
  const mask = tensor('float32', [1, 1, 2, 2], [-1, 0.2, 7, NaN]);
  const drawn = (pixelOf) => pixels(2, 2, ...[0, 51, 255, 0].map(pixelOf));
  assert.deepEqual(
    toImage(mask),
    drawn((grey) => [grey, grey, grey, 255]),
  );
  assert.deepEqual(
    toImage(mask, { color: [1, 2, 3] }),
    drawn((opacity) => [1, 2, 3, opacity]),
  );
  assert.deepEqual([...toImage(tensor('bool', [1, 1], [1])).data], [255, 255, 255, 255]);
});

test('the tensor is fed as it is, and require() works', async (t) => {
  const inputs = { x: { type: 'float32', dims: ['batch', 3, 2, 2] } };
  const model = await load(buildModel({ inputs, nodes: [node('Abs', 'x', 'y')], outputs: 'y' }));
  t.after(() => model.dispose());
  const required = createRequire(import.meta.url)('linnet-onnx/image');
  const { y } = await model.run({ x: required.fromImage(FOUR, { dims: model.inputs[0].dims }) });
  assert.deepEqual(required.toImage(y), FOUR);
});

test('what is wrong is named', () => {
  const refused = (work, message, code = 'INVALID_INPUT') =>
    assert.throws(work, { name: 'LinnetError', code, message });
  for (const [options, message] of [
    [{ dims: [1, 784] }, /^dims: .*flat input.*\[1, 784\]/],
    [{ dims: [784] }, /^dims: expected a height, a width/],
    [{ dims: [1, 5, 8, 8] }, /^dims: .*channels.*\[1, 5, 8, 8\]/],
    [{ dims: [2, 3, 8, 8] }, /^dims: expected a batch of one/],
    [{ dims: [1, 3, 8.5, 8] }, /^dims/],
    [{ fit: 'fill' }, /^fit: expected stretch or cover or contain, but got "fill"/],
    [{ layout: 'chw' }, /^layout/],
    [{ type: 'string' }, /^type/],
    [{ mean: [1, 2] }, /^mean: expected 1 or 3 numbers/],
    [{ std: 0 }, /^std: .*other than 0/],
    [{ background: 'mauve' }, /^background/],
    [{ crop: { x: 0, y: 0, width: 0, height: 1 } }, /^crop/],
  ]) {
    refused(() => fromImage(FOUR, options), message);
  }
  refused(() => fromImage(FOUR, { dims: [3, 1e5, 1e5] }), /over the limit/, 'LIMIT');
  for (const picture of [undefined, 'cat.png', new Blob([]), new Uint8Array(4)]) {
    refused(() => fromImage(picture), /^picture: .*decode a file first/);
  }
  refused(() => fromImage({ ...FOUR, width: 3 }), /^picture: .*3 by 2 pixels/);
  refused(() => fromImage({ ...FOUR, data: new Float32Array(16) }), /Float32Array/);
  refused(() => toImage(tensor('float32', [1, 21, 2, 2], () => 0)), /^dims/);
  refused(() => toImage({ ...fromImage(FOUR), dims: [3, 3] }), /^tensor: expected 9 elements/);
});
