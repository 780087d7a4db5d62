// The least time that a model's run could take on this machine: its multiplications at the peak, or
// one reading of their weights if that takes longer.
import { load } from 'linnet-onnx';
import { feedsOf } from '../support/feeds.js';
import { elementCount } from '../support/onnx.js';
import { gauge, peakGauges, sampleInTurns, timed } from './gauges.js';

const SAMPLE_MS = 50;

// The share of a convolution's multiplications that Winograd's method keeps.
const winogradShare = ([, , ...taps]) => (`${taps}` === '3,3' ? 1 / 4 : 1 / 2);

/** A profiled node's multiplications and the weights that they read, if it is a product. */
function productOf({ operator, kernel, inputs, outputs }) {
  const [x, weights] = inputs;
  if (operator === 'Attention' && inputs[2]?.length === x.length) {
    const scores = (elementCount(x) / x.at(-1)) * inputs[2].at(-2);
    return { multiplications: scores * (x.at(-1) + inputs[2].at(-1)), weights: 0 };
  }
  if (/(LSTM|GRU|RNN)$/.test(operator)) {
    const count = elementCount(weights) + elementCount(inputs[2]);
    return { multiplications: x[0] * x[1] * count, weights: count };
  }
  if (operator === 'ConvBlock') {
    const [expand, depthwise, project] = inputs
      .slice(1, 4)
      .map((dims) => (dims ? elementCount(dims) : 0));
    const [before, after] = [x, outputs[0]].map((dims) => elementCount(dims) / dims[1]);
    const multiplications = before * expand + after * (depthwise + project);
    return { multiplications, weights: expand + depthwise + project };
  }
  if (/^(Fused)?Conv/.test(operator)) {
    // A fused gate may broadcast the output, and taps beyond a small image meet only padding.
    const within = (dims) =>
      elementCount(dims.slice(2).map((size, at) => Math.min(size, x[at + 2])));
    const each = x[0] * weights[0] * weights[1] * within(weights);
    const multiplications =
      each * within(outputs[0]) * (kernel === 'winograd' ? winogradShare(weights) : 1);
    return { multiplications, weights: elementCount(weights) };
  }
  if (/MatMul|Gemm/.test(operator) && x.length > 1) {
    const results = outputs.reduce((sum, dims) => sum + (dims ? elementCount(dims) : 0), 0);
    return { multiplications: results * x.at(-1), weights: elementCount(weights) };
  }
}

/** The operations of each type in a profile, two for a multiplication, and its bytes of weights. */
export function workOf(profile) {
  const work = { float32: 0, int8: 0, bytes: 0 };
  for (const step of profile) {
    const product = productOf(step);
    if (!product) continue;
    const onBytes = /qgemm|integer/i.test(step.kernel + step.operator);
    const isPacked = onBytes || /NBits|Dequantized/.test(step.operator);
    work[onBytes ? 'int8' : 'float32'] += 2 * product.multiplications * step.calls;
    work.bytes += product.weights * (isPacked ? 1 : 4);
  }
  return work;
}

/** Gives a function from a job, as for `measure`, to its limit in milliseconds. */
export async function limitFinder() {
  const { loops, peak } = await peakGauges();
  return async (job) => {
    const model = await load(job.source, { threads: 1 });
    const work = workOf(await model.profile(feedsOf(job)));
    await model.dispose();
    // As many bytes as the weights have, so that they lie in the same level of the caches.
    const bytes = Buffer.alloc(work.bytes + 1, 1);
    const reading = gauge(bytes.length, () => timed(() => bytes.indexOf(0)));
    await sampleInTurns([...loops, reading], 1, SAMPLE_MS);
    const arithmetic = work.float32 / peak('float32') + work.int8 / peak('int8');
    return Math.max(arithmetic, work.bytes / reading.rate) / 1e6 / job.threads;
  };
}
