import { test } from 'node:test';
import { check } from '../support/differential.js';
import { node, scalar, tensor } from '../support/onnx.js';

test("a negative real bin of STFT has the angle pi in PyTorch's exported atan2", () =>
  check({
    nodes: [
      node('STFT', ['signal', 'step'], 'spectrum'),
      node('Gather', 'spectrum one', 'imaginary', { axis: 3 }),
      node('Greater', 'imaginary zero', 'upper_half'),
    ],
    // The bins are -6, -2i and -2.
    feeds: { signal: tensor('float32', [1, 4, 1], [-2, 0, -2, -2]) },
    initializers: { step: scalar('int64', 4), one: scalar('int64', 1), zero: scalar('float32', 0) },
    outputs: ['imaginary', 'upper_half'],
    opset: 17,
    expected: {
      imaginary: tensor('float32', [1, 1, 3], [0, -2, 0]),
      upper_half: tensor('bool', [1, 1, 3], [1, 0, 1]),
    },
    tolerance: { atol: 1e-15 },
  }));
