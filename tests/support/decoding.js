// Steps of a language model whose cache stays in the engine, on Linnet or on the peer.
import { feedsOf } from './feeds.js';

/** The outputs to keep: none for a model without a `decoder`. */
export const keptBy = ({ decoder }) => decoder?.caches.map((name) => `present.${name}`) ?? [];

/** Feeds so many seeded tokens in each step to `run(feeds)`. Resolves to the last logits. */
export async function decode(run, { decoder: { caches, emptyDims } }, lengths) {
  let past = caches.map(() => ({ type: 'float32', dims: emptyDims, data: new Float32Array() }));
  let [total, outputs] = [0];
  const release = () => past.map((kept) => kept.dispose?.());
  for (const length of lengths) {
    total += length;
    const feed = {
      input_ids: { type: 'int64', dims: [1, length], fill: 'tokens', min: 1000, max: 20000 },
      attention_mask: { type: 'int64', dims: [1, total], fill: 'ones' },
    };
    const feeds = feedsOf({ feed }, total);
    for (const [at, name] of caches.entries()) feeds[`past_key_values.${name}`] = past[at];
    outputs = await run(feeds);
    release();
    past = caches.map((name) => outputs[`present.${name}`]);
  }
  release();
  return { logits: outputs.logits };
}
