import assert from 'node:assert/strict';
import { test } from 'node:test';
import { check, constant, differential, oneNode, run } from '../support/differential.js';
import { CHANNELS, imageCase } from '../support/images.js';
import { tensor, vector } from '../support/onnx.js';

const TRANSFORMS = ['half_pixel', 'half_pixel_symmetric', 'pytorch_half_pixel', 'asymmetric'];
const ROUNDINGS = ['round_prefer_floor', 'round_prefer_ceil', 'floor', 'ceil'];
const floats = (...values) => vector('float32', values);
const image = (random) => [random.int(1, 2), random.pick(CHANNELS), ...random.dims(2, 4, 13)];

/** The inputs after X: scales, or sizes, for all but the first `kept` axes. */
function target(random, dims, kept, bySize = random.bool()) {
  const sizes = dims.map((dim, axis) => (axis < kept ? dim : random.int(2, 20)));
  if (bySize) return [null, null, constant(vector('int64', sizes))];
  const scales = dims.map((_, axis) => (axis < kept ? 1 : random.pick([0.5, 0.75, 1, 1.5, 2, 3])));
  return [null, constant(floats(...scales))];
}

differential('nearest', 100, (random) => {
  const dims = random.bool(0.7) ? image(random) : random.dims(random.int(1, 5), 2, 5);
  const transform = random.pick(['half_pixel', 'asymmetric', 'align_corners']);
  const inputs = target(
    random,
    dims,
    random.pick([0, 2, 2]),
    transform === 'align_corners' || undefined,
  );
  const attributes = {
    coordinate_transformation_mode: transform,
    nearest_mode: random.pick(ROUNDINGS),
  };
  const type = random.pick(['float32', 'float32', 'uint8', 'int32']);
  return imageCase(random, 'Resize', dims, inputs, attributes, { type });
});

differential('linear and cubic', 100, (random) => {
  const mode = random.pick(['linear', 'linear', 'cubic']);
  const dims = mode === 'linear' && random.bool(0.2) ? [1, 3, 4, 5, 6] : image(random);
  const transform = random.pick([...TRANSFORMS, 'align_corners']);
  const inputs = target(random, dims, 2, transform === 'align_corners' || undefined);
  return imageCase(random, 'Resize', dims, inputs, {
    mode,
    coordinate_transformation_mode: transform,
    cubic_coeff_a: random.pick([-0.5, -0.75]),
    exclude_outside: mode === 'cubic' ? random.int(0, 1) : 0,
  });
});

differential('antialias, axes and aspect ratio', 50, (random) => {
  const sizes = constant(vector('int64', random.dims(2, 3, 12)));
  const dims = [1, random.pick(CHANNELS), ...random.dims(2, 10, 24)];
  return imageCase(random, 'Resize', dims, [null, null, sizes], {
    mode: random.pick(['linear', 'cubic']),
    antialias: 1,
    exclude_outside: random.int(0, 1),
    axes: random.shuffle([2, 3]),
    keep_aspect_ratio_policy: random.pick(['stretch', 'not_larger', 'not_smaller']),
  });
});

differential('crop', 30, (random) => {
  const dims = image(random);
  const [start, end] = [() => random.float(-0.3, 0.4), () => random.float(0.6, 1.3)];
  const roi = floats(0, 0, start(), start(), 1, 1, end(), end());
  const sizes = vector('int64', [dims[0], dims[1], dims[2] + 3, dims[3] - 1]);
  return imageCase(random, 'Resize', dims, [roi, null, sizes], {
    mode: random.pick(['nearest', 'linear']),
    coordinate_transformation_mode: 'tf_crop_and_resize',
    extrapolation_value: 7,
  });
});

differential('Upsample, and Resize before opset 11', 30, (random) => {
  const opset = random.pick([7, 9, 10]);
  const factor = () => random.pick([opset === 10 ? 0.6 : 1, 1.5, 2, 3]);
  const scales = [1, 1, factor(), factor()];
  const mode = random.pick(['nearest', 'linear']);
  const [inputs, attributes] =
    opset === 7 ? [[], { mode, scales }] : [[floats(...scales)], { mode }];
  const operator = opset === 10 ? 'Resize' : 'Upsample';
  return imageCase(random, operator, image(random), inputs, attributes, { opset });
});

const resizes = (x, scale, attributes, expected) =>
  check(oneNode('Resize', [x, null, floats(scale)], attributes, { expected: [expected] }));

test('nearest moves strings and int64 as they are', async () => {
  const large = 2n ** 62n + 1n;
  await resizes(vector('string', ['a', 'b']), 2, {}, vector('string', ['a', 'a', 'b', 'b']));
  await resizes(vector('int64', [large]), 2, {}, vector('int64', [large, large]));
});

test('interpolated integers are rounded and saturate', async () => {
  await resizes(vector('uint8', [0, 3]), 2, { mode: 'linear' }, vector('uint8', [0, 1, 2, 3]));
  const expected = vector('uint8', [0, 58, 197, 255]);
  await resizes(vector('uint8', [0, 255]), 2, { mode: 'cubic' }, expected);
});

test('complex numbers are interpolated part by part', () =>
  resizes(
    tensor('complex64', [2], [0, 2, 4, 6]),
    0.5,
    { mode: 'linear' },
    tensor('complex64', [1], [2, 4]),
  ));

test('the result has the type of X, whatever that of roi', async () => {
  for (const [type, roiType] of [
    ['float32', 'float16'],
    ['float16', 'float32'],
  ]) {
    const inputs = [vector(type, [0, 4]), vector(roiType, []), floats(2)];
    const expected = [vector(type, [0, 1, 3, 4])];
    await check(oneNode('Resize', inputs, { mode: 'linear' }, { expected }));
  }
});

test('an output may be empty', () => resizes(floats(1, 2), 0.25, {}, floats()));

test('Upsample 1 takes its scales from two attributes', () => {
  const x = tensor('float32', [1, 1, 1, 2], [1, 2]);
  const expected = [tensor('float32', [1, 1, 2, 3], [1, 1, 2, 1, 1, 2])];
  const attributes = { height_scale: 2.25, width_scale: 1.5 };
  return check(oneNode('Upsample', [x], attributes, { opset: 6, expected }));
});

test('faults are named', async () => {
  const x = floats(1, 2);
  const faults = [
    [[x], /exactly one of scales and sizes/],
    [[x, null, floats(1, 2)], /scales .* expected 1 element/],
    [[x, null, floats(NaN)], /scales must be positive/],
    [[x, null, floats(1e30)], /over the limit/],
    [[x, null, null, vector('int64', [-1])], /sizes must not be negative/],
    [[floats(), null, null, vector('int64', [1])], /cannot enlarge an empty axis/],
  ];
  for (const [inputs, message] of faults)
    await assert.rejects(run(oneNode('Resize', inputs)), message);
});
