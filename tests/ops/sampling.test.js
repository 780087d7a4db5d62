import assert from 'node:assert/strict';
import { test } from 'node:test';
import { check, differential, oneNode, run } from '../support/differential.js';
import { CHANNELS, imageCase } from '../support/images.js';
import { elementCount, scalar, tensor, vector } from '../support/onnx.js';

const image = (random, rank = 2) => [
  random.int(1, 2),
  random.pick(CHANNELS),
  ...random.dims(rank, 2, 9),
];

differential('GridSample', 80, (random) => {
  const rank = random.pick([2, 2, 3]);
  const dims = image(random, rank);
  const mode = random.pick(['linear', 'nearest', 'cubic'].slice(0, 5 - rank));
  // The peer moves a cubic sample's centre inside the image, where PyTorch pads only its taps.
  const reach = mode === 'cubic' ? 1 : 4;
  const grid = random.tensor('float32', [dims[0], ...random.dims(rank), rank], {
    min: -reach,
    max: reach,
  });
  return imageCase(random, 'GridSample', dims, [grid], {
    mode,
    padding_mode: random.pick(['zeros', 'border', 'reflection']),
    align_corners: random.int(0, 1),
  });
});

differential('bilinear GridSample in and around an image', 40, (random) => {
  const dims = [random.int(1, 2), random.pick(CHANNELS), ...random.dims(2, 1, 9)];
  const grid = random.tensor('float32', [dims[0], ...random.dims(2), 2], { min: -1.5, max: 1.5 });
  const operator = random.pick(['GridSample', 'com.microsoft.GridSample']);
  const attributes = {
    padding_mode: random.pick(['zeros', 'border']),
    align_corners: random.int(0, 1),
  };
  return imageCase(random, operator, dims, [grid], attributes);
});

differential('AffineGrid', 15, (random) => {
  const rank = random.int(2, 3);
  const size = image(random, rank);
  const theta = random.tensor('float32', [size[0], rank, rank + 1]);
  return oneNode('AffineGrid', [theta, vector('int64', size)], { align_corners: random.int(0, 1) });
});

const corners = (random) => [
  random.float(-6, 6),
  random.float(-6, 6),
  random.float(6, 20),
  random.float(6, 20),
];

differential('RoiAlign', 50, (random) => {
  const dims = image(random);
  const images = random.dims(random.int(1, 4), 0, dims[0] - 1);
  const rois = tensor(
    'float32',
    [images.length, 4],
    images.flatMap(() => corners(random)),
  );
  return imageCase(random, 'RoiAlign', dims, [rois, vector('int64', images)], {
    mode: random.pick(['avg', 'avg', 'max']),
    output_height: random.int(1, 4),
    output_width: random.int(1, 4),
    sampling_ratio: random.int(0, 3),
    spatial_scale: random.pick([0.25, 0.5, 1]),
    coordinate_transformation_mode: random.pick(['half_pixel', 'output_half_pixel']),
  });
});

differential('MaxRoiPool', 20, (random) => {
  const dims = image(random);
  const images = random.dims(random.int(1, 4), 0, dims[0] - 1);
  const rois = tensor(
    'float32',
    [images.length, 5],
    images.flatMap((index) => [index, ...corners(random)]),
  );
  const attributes = { pooled_shape: random.dims(2), spatial_scale: random.pick([0.5, 1]) };
  return imageCase(random, 'MaxRoiPool', dims, [rois], attributes);
});

differential('NonMaxSuppression', 40, (random) => {
  const [images, classes, boxes] = [random.int(1, 2), random.int(1, 3), random.int(1, 60)];
  const inputs = [
    random.tensor('float32', [images, boxes, 4], { min: 0, max: 1 }),
    tensor('float32', [images, classes, boxes], () => random.int(-4, 12) / 8),
    scalar('int64', random.pick([0, 3, 2n ** 62n])),
    scalar('float32', random.float()),
    random.bool() ? scalar('float32', 0.25) : null,
  ];
  return oneNode('NonMaxSuppression', inputs, { center_point_box: random.int(0, 1) });
});

differential('NonMaxSuppression that keeps many boxes', 8, (random) => {
  const [count, centred] = [random.int(500, 1200), random.int(0, 1)];
  const box = () => {
    const corner = [random.int(-60, 60), random.int(-60, 60)];
    const sides = corner.map(() => (random.bool(0.02) ? random.pick([0, 70]) : random.int(1, 6)));
    return [...corner, ...sides.map((side, axis) => (centred ? side : corner[axis] + side))];
  };
  const inputs = [
    tensor('float32', [2, count, 4], Array.from({ length: 2 * count }, box).flat()),
    random.tensor('float32', [2, 2, count]),
    scalar('int64', count),
    scalar('float32', random.pick([0, 0.1, 0.25, 0.6])),
  ];
  return oneNode('NonMaxSuppression', inputs, { center_point_box: centred });
});

function randomWindow(random, rank) {
  // The peer's Col2Im goes wrong with dilations in three dimensions.
  const limits = [3, 2, rank === 2 ? 2 : 1];
  const [kernel, strides, dilations] = limits.map((most) => random.dims(rank, 1, most));
  const pads = random.dims(2 * rank, 0, 2);
  const spans = kernel.map((size, axis) => (size - 1) * dilations[axis] + 1);
  const sizes = spans.map((span) => span + random.int(0, 7));
  const places = sizes.map((size, axis) => {
    const room = size + pads[axis] + pads[rank + axis] - spans[axis];
    return Math.floor(room / strides[axis]) + 1;
  });
  return { kernel, sizes, places, attributes: { strides, dilations, pads } };
}

differential('Col2Im', 25, (random) => {
  const { kernel, sizes, places, attributes } = randomWindow(random, random.int(2, 3));
  const dims = [random.int(1, 2), random.int(1, 3) * elementCount(kernel), elementCount(places)];
  return imageCase(
    random,
    'Col2Im',
    dims,
    [vector('int64', sizes), vector('int64', kernel)],
    attributes,
  );
});

differential('DeformConv', 30, (random) => {
  const { kernel, sizes, places, attributes } = randomWindow(random, 2);
  const [images, group, offsetGroups] = random.dims(3, 1, 3);
  const [channels, filters] = [offsetGroups * random.int(1, 3), group * random.int(1, 9)];
  const taps = offsetGroups * elementCount(kernel);
  const inputs = [
    random.tensor('float32', [filters, channels, ...kernel]),
    random.tensor('float32', [images, 2 * taps, ...places], { min: -3, max: 3 }),
    random.bool() ? random.tensor('float32', [filters]) : null,
    random.bool() ? random.tensor('float32', [images, taps, ...places]) : null,
  ];
  Object.assign(attributes, { group, offset_group: offsetGroups });
  const dims = [images, channels * group, ...sizes];
  return imageCase(random, 'DeformConv', dims, inputs, attributes, {
    wide: [0, 1, 2, 3, 4],
    opset: 22,
  });
});

const pixel = tensor('float32', [1, 1, 1, 1], [8]);

test('a grid may hold any number at all', () => {
  const grid = tensor('float32', [1, 1, 3, 2], [NaN, 0, Infinity, 0, 0, -1e30]);
  const expected = [tensor('float32', [1, 1, 1, 3], [0, 0, 0])];
  return check(oneNode('GridSample', [pixel, grid], { mode: 'cubic' }, { expected }));
});

test('a vast region takes no longer than the image', () => {
  const inputs = [pixel, tensor('float32', [1, 4], [-1e9, -1e9, 1e9, 1e9]), vector('int64', [0])];
  return check(oneNode('RoiAlign', inputs, { mode: 'max' }, { expected: [pixel] }));
});

test('Col2Im dilates in three dimensions', () => {
  const [x, sizes] = [tensor('float32', [1, 2, 2], [1, 2, 3, 4]), vector('int64', [1, 1, 4])];
  const expected = [tensor('float32', [1, 1, 1, 1, 4], [1, 2, 3, 4])];
  const inputs = [x, sizes, vector('int64', [1, 1, 2])];
  return check(oneNode('Col2Im', inputs, { dilations: [1, 1, 2] }, { expected }));
});

test('Col2Im adds int64 exactly', () => {
  const large = 2n ** 60n;
  const x = tensor('int64', [1, 2, 2], [1n, large, 1n, 2n]);
  const expected = [tensor('int64', [1, 1, 3], [1n, large + 1n, 2n])];
  return check(
    oneNode('Col2Im', [x, vector('int64', [3]), vector('int64', [2])], {}, { expected }),
  );
});

test('faults are named', async () => {
  const roi = tensor('float32', [1, 4], [0, 0, 1, 1]);
  const column = tensor('float32', [1, 1, 1], [1]);
  const faults = [
    [oneNode('RoiAlign', [pixel, roi, vector('int64', [1])]), /region 0 names an image/],
    [
      oneNode('GridSample', [pixel, pixel]),
      /grid has shape \[1, 1, 1, 1\], expected \[1, 1, 1, 2\]/,
    ],
    [oneNode('NonMaxSuppression', [roi, column]), /boxes has shape \[1, 4\], expected \[1, 1, 4\]/],
    [
      oneNode('Col2Im', [column, vector('int64', [3]), vector('int64', [1])]),
      /expected \[1, 1, 3\]/,
    ],
  ];
  for (const [testCase, message] of faults) await assert.rejects(run(testCase), message);
});
