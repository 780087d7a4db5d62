import { constant, differential, oneNode } from '../support/differential.js';
import { elementCount, scalar, tensor, typeCode } from '../support/onnx.js';

/** The transform along `axis` by its definition: a sum for each bin. */
function plainDft({ type, dims, data }, axis, length, bins, inverse) {
  const [parts, inner] = [dims.at(-1), elementCount(dims.slice(axis + 1, -1))];
  return tensor(type, dims.with(axis, bins).with(-1, 2), (index) => {
    const place = index >> 1;
    const [outer, bin] = [Math.floor(place / inner / bins), Math.floor(place / inner) % bins];
    let sum = 0;
    for (let n = 0; n < Math.min(length, dims[axis]); n++) {
      const at = ((outer * dims[axis] + n) * inner + (place % inner)) * parts;
      const [re, im] = [data[at], parts === 2 ? data[at + 1] : 0];
      const angle = ((inverse ? 2 : -2) * Math.PI * bin * n) / length;
      const [cos, sin] = [Math.cos(angle), Math.sin(angle)];
      sum += index % 2 ? re * sin + im * cos : re * cos - im * sin;
    }
    return inverse ? sum / length : sum;
  });
}

// The peer's transforms lose too many digits to serve as the measure.
differential('DFT', 80, (random) => {
  const [rank, parts] = [random.int(2, 4), random.int(1, 2)];
  const axis = random.int(1, rank - 1);
  const samples = random.pick([random.int(1, 20), 64, 97, 120, 400]);
  const dims = [...random.dims(rank, 1, 2).with(axis, samples), parts];
  const x = random.tensor(random.pick(['float32', 'float64']), dims);
  const length = random.bool() ? samples : random.int(1, samples + 9);
  const inverse = random.bool(0.3);
  const onesided = parts === 1 && !inverse && random.bool();
  const expected = [plainDft(x, axis, length, onesided ? (length >> 1) + 1 : length, inverse)];
  const inputs = [x, length === samples ? null : scalar('int64', length)];
  const given = random.pick([axis, axis - dims.length]);
  return random.bool()
    ? oneNode('DFT', inputs, { inverse, onesided, axis: given }, { opset: 17, expected })
    : oneNode('DFT', [...inputs, scalar('int64', given)], { inverse, onesided }, { expected });
});

differential('the one-sided inverse DFT restores a real signal', 12, (random) => {
  const length = random.int(2, 50);
  const x = random.tensor('float64', [2, length, 1]);
  const inputs = [plainDft(x, 1, length, (length >> 1) + 1), scalar('int64', length)];
  return oneNode('DFT', inputs, { inverse: 1, onesided: 1 }, { expected: [x] });
});

differential('STFT', 30, (random) => {
  const length = random.pick([4, 7, 16, 20]);
  const x = random.tensor('float32', [random.int(1, 2), length + random.int(0, 40), 1]);
  const window = random.bool() ? constant(random.tensor('float32', [length])) : null;
  const inputs = [x, scalar('int64', random.int(1, 9)), window, scalar('int64', length)];
  return oneNode('STFT', inputs, { onesided: random.bool() }, { tolerance: { atol: 1e-4 } });
});

differential('windows', 24, (random) => {
  const operator = random.pick(['HannWindow', 'HammingWindow', 'BlackmanWindow']);
  const attributes = { periodic: random.bool(), output_datatype: typeCode('float32') };
  return oneNode(operator, [scalar('int64', random.int(2, 50))], attributes);
});

differential('MelWeightMatrix', 16, (random) => {
  const sizes = [random.int(1, 40), random.pick([16, 400, 512]), 16000];
  const edges = [random.float(1, 300), random.float(3000, 7900)];
  return oneNode('MelWeightMatrix', [
    ...sizes.map((size) => scalar('int64', size)),
    ...edges.map((edge) => scalar('float32', edge)),
  ]);
});
