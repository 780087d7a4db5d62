// Nearest Resize against the specification's formulas in exact fractions, each [above, below].
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { load } from 'linnet-onnx';
import { check, modelOf, oneNode } from '../support/differential.js';
import { tensor, vector } from '../support/onnx.js';

const whole = (value) => [BigInt(value), 1n];
const add = ([a, b], [c, d]) => [a * d + c * b, b * d];
const subtract = (x, [c, d]) => add(x, [-c, d]);
const multiply = ([a, b], [c, d]) => [a * c, b * d];
const divide = (x, [c, d]) => multiply(x, [d, c]);
const ratio = (above, below) => divide(whole(above), whole(below));
const floor = ([a, b]) => Number((a - (((a % b) + b) % b)) / b);
const ceil = ([a, b]) => -floor([-a, b]);
const float = ([a, b]) => Number(a) / Number(b);
const HALF = ratio(1, 2);

const centre = (x, { scale }) => divide(add(whole(x), HALF), scale);
const halfPixel = (x, axis) => subtract(centre(x, axis), HALF);
const TRANSFORMS = {
  half_pixel: halfPixel,
  half_pixel_symmetric(x, axis) {
    const adjustment = divide(whole(axis.output), multiply(axis.scale, whole(axis.input)));
    return add(multiply(ratio(axis.input, 2), subtract(whole(1), adjustment)), halfPixel(x, axis));
  },
  pytorch_half_pixel: (x, axis) => (axis.output > 1 ? halfPixel(x, axis) : whole(0)),
  tf_half_pixel_for_nn: centre,
  asymmetric: (x, { scale }) => divide(whole(x), scale),
  align_corners: (x, { input, output }) => ratio(x * (input - 1), Math.max(output - 1, 1)),
  tf_crop_and_resize(x, { input, output, roi: [start, end] }) {
    const along = output > 1 ? ratio(x, output - 1) : HALF;
    return multiply(add(start, multiply(along, subtract(end, start))), whole(input - 1));
  },
};
const ROUNDINGS = {
  round_prefer_floor: (x) => ceil(subtract(x, HALF)),
  round_prefer_ceil: (x) => floor(add(x, HALF)),
  floor,
  ceil,
};

const upTo = (count) => Array.from({ length: count }, (_, at) => at + 1);
const fractions = (text) => text.split(' ').map((item) => ratio(...item.split('/')));
const SCALES = fractions(
  '1/3 1/2 3/5 2/3 7/10 5/6 11/10 6/5 4/3 3/2 5/3 17/10 2/1 7/3 5/2 3/1 7/1',
);
const CROPS = ['0/1 1/1', '1/5 3/5', '1/3 9/10', '1/1 1/10'].map(fractions);
const BY_SCALES = [...upTo(16), 45, 300].flatMap((input) =>
  SCALES.map((scale) => ({ input, scale, output: floor(multiply(scale, whole(input))) })),
);
const BY_SIZES = [
  ...upTo(20).flatMap((a) => upTo(20).map((b) => [a, b])),
  [4099, 4097],
  [800, 1333],
]
  .filter(([input, output]) => input !== output)
  .map(([input, output]) => ({ input, output, scale: ratio(output, input) }));

const ramp = (length) => tensor('float32', [length], (at) => at);
const scalesOf = ({ scale }) => vector('float32', [float(scale)]);
const roiOf = ({ roi }) => vector('float32', roi.map(float));

async function sweep(operator, attributes, opset, axes, inputsOf, pick) {
  const caseOf = (axis) =>
    oneNode(operator, [ramp(axis.input), ...inputsOf(axis)], attributes, { opset });
  const cases = axes.map((axis, at) => ({ ...axis, roi: CROPS[at % CROPS.length] }));
  const first = caseOf(cases[0]);
  const inputs = Object.keys(first.feeds);
  const model = await load(modelOf({ ...first, inputs }), { threads: 1 });
  for (const axis of cases) {
    const { y0 } = await model.run(caseOf(axis).feeds);
    const expected = Array.from({ length: axis.output }, (_, x) =>
      Math.min(Math.max(pick(x, axis), 0), axis.input - 1),
    );
    assert.deepEqual([...y0.data], expected, `${axis.input} by ${axis.scale.join('/')}`);
  }
  model.dispose();
}

for (const [transform, position] of Object.entries(TRANSFORMS)) {
  for (const [rounding, round] of Object.entries(ROUNDINGS)) {
    test(`${transform} with ${rounding} is exact`, async () => {
      const attributes = { coordinate_transformation_mode: transform, nearest_mode: rounding };
      const pick = (x, axis) => round(position(x, axis));
      const byScale = (axis) => [roiOf(axis), scalesOf(axis)];
      const bySize = (axis) => [roiOf(axis), null, vector('int64', [axis.output])];
      await sweep('Resize', attributes, 19, BY_SCALES, byScale, pick);
      await sweep('Resize', attributes, 19, BY_SIZES, bySize, pick);
    });
  }
}

test('Upsample and Resize 10 are exact', async () => {
  const pick = (x, axis) => (float(axis.scale) < 1 ? ceil : floor)(TRANSFORMS.asymmetric(x, axis));
  const enlarging = BY_SCALES.filter(({ scale }) => float(scale) > 1);
  await sweep('Upsample', {}, 9, enlarging, (axis) => [scalesOf(axis)], pick);
  await sweep('Resize', {}, 10, BY_SCALES, (axis) => [scalesOf(axis)], pick);
});

test('a kept aspect ratio rounds half an element up', () => {
  // 11 * 15 / 22 is 7.5, and 11 * (15 / 22) is less.
  const inputs = [tensor('float32', [22, 11], () => 1), null, null, vector('int64', [15, 15])];
  const expected = [tensor('float32', [15, 8], () => 1)];
  return check(oneNode('Resize', inputs, { keep_aspect_ratio_policy: 'not_larger' }, { expected }));
});

test('align_corners puts the last output on the last input, whatever the scale', () => {
  const attributes = { mode: 'linear', coordinate_transformation_mode: 'align_corners' };
  const inputs = [ramp(4), null, vector('float32', [0.6])];
  return check(oneNode('Resize', inputs, attributes, { expected: [vector('float32', [0, 3])] }));
});
