// The language models of the benchmark, and a text's runs on any of them.
import { join } from 'node:path';
import { exportedFolder } from '../support/exporters.js';
import { feedsOf } from '../support/feeds.js';
import { randomLlama } from '../support/random-llama.js';
import { tensor } from '../support/types.js';

// Both engines round their activations to 8 bits, and a rounding that flips grows through the layers.
const llama = {
  ...randomLlama('llama-135m-4-bit-level-4', {
    ...{ layers: 30, width: 576, heads: 9, sharedHeads: 3, inner: 1536 },
    accuracyLevel: 4,
  }),
  lengths: [64, 2048],
  tolerance: 0.01,
};

/** `sizes` has those of the caches' named dims that an empty cache needs. */
const family = (name, sizes, forms = ['float32', 'float16']) =>
  forms.map((form) => ({
    name: `${name}-${form}`,
    create: async () => join(await exportedFolder('genai_widths.py', name), form, 'model.onnx'),
    sizes,
    lengths: [64, 512],
    tolerance: 0.05,
  }));

export const decoders = [
  llama,
  ...family('qwen3-0.6b', { kv_cache_dim: 128 }),
  ...family('qwen3.5-0.8b', { kv_cache_dim: 256 }),
  // The builder's Gemma for WebGPU mixes float types at its last matmul, so nothing runs it.
  ...family('gemma3-1b', { kv_cache_dim: 256, past_sliding_length: 512 }, ['float32']),
  ...family('lfm2-350m', { kv_cache_dim: 64 }),
  ...family('gpt-oss-20b', { kv_cache_dim: 64, past_sliding_length: 128 }),
];

/** `[{ name, present, type, dims }]`: each input that holds state, as it is before any token. */
export function emptyState(inputs, sizes) {
  const sizeOf = (dim, axis) => (typeof dim === 'number' ? dim : axis ? (sizes?.[dim] ?? 0) : 1);
  return inputs
    .filter(({ name }) => name.startsWith('past'))
    .map(({ name, type, dims }) => ({
      name,
      present: name.replace(/^past(_key_values)?/, 'present'),
      type,
      dims: dims.map(sizeOf),
    }));
}

/** The feeds, other than the state, of each run of a seeded prompt and the steps after it. */
export function textOf(inputs, length, steps) {
  const hasPositions = inputs.some(({ name }) => name === 'position_ids');
  return Array.from({ length: 1 + steps }, (_, step) => {
    const [count, total] = [step ? 1 : length, length + step];
    const feed = {
      input_ids: { type: 'int64', dims: [1, count], fill: 'tokens', min: 1000, max: 8000 },
      attention_mask: { type: 'int64', dims: [1, total], fill: 'ones' },
    };
    const positions = tensor('int64', [3, 1, count], (at) => total - count + (at % count));
    return { ...feedsOf({ feed }, total), ...(hasPositions && { position_ids: positions }) };
  });
}

/** Resolves to `{ times, logits }`: the time of each `run(feeds)`, and the last logits. */
export async function timeText(run, state, text) {
  let past = state.map(({ type, dims }) => tensor(type, dims, () => 0));
  const release = () => past.map((kept) => kept.dispose?.());
  const times = [];
  let outputs;
  for (const step of text) {
    const feeds = { ...step, ...Object.fromEntries(state.map(({ name }, at) => [name, past[at]])) };
    const began = performance.now();
    outputs = await run(feeds);
    times.push(performance.now() - began);
    release();
    past = state.map(({ present }) => outputs[present]);
  }
  release();
  return { times, logits: outputs.logits };
}
