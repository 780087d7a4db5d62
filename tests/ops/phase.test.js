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

test('the nearly silent bins of a steady signal, whose phases vocoders read, are exact', () => {
  const [LENGTH, BINS, LEVEL] = [20, 11, 0.03125];
  const turn = (steps) => (2 * Math.PI * steps) / LENGTH;
  const window = tensor('float32', [LENGTH], (at) => 0.5 - 0.5 * Math.cos(turn(at)));
  // From the third bin on, all that is left is the window's rounding: about 1e-9.
  const spectrum = tensor('float32', [1, 1, BINS, 2], (index) => {
    const wave = index % 2 ? (angle) => -Math.sin(angle) : Math.cos;
    const bin = Math.floor(index / 2);
    return window.data.reduce((sum, weight, at) => sum + LEVEL * weight * wave(turn(at * bin)), 0);
  });
  return check({
    nodes: [node('STFT', 'signal step window', 'spectrum')],
    feeds: { signal: tensor('float32', [1, LENGTH, 1], () => LEVEL) },
    initializers: { step: scalar('int64', 5), window },
    outputs: ['spectrum'],
    opset: 17,
    expected: { spectrum },
    tolerance: { rtol: 2e-7, atol: 1e-15 },
  });
});
