// linnet-onnx/generate: a language model's tokens, one after another.
import { fail } from './error.js';
import { Context } from './generate/context.js';
import {
  checkOptions,
  checkPrompt,
  type GenerateOptions,
  type Prompt,
} from './generate/options.js';
import { Sampler } from './generate/sampler.js';
import { nextTurn, now, SLICE_MILLISECONDS } from './host.js';
import type { AsyncModel } from './types.js';

export type { GenerateOptions, Prompt };

/** Each model's cache, as its last finished generation left it. One under way has taken it out. */
const remembered = new WeakMap<AsyncModel, Context>();

function take(model: AsyncModel): Context | undefined {
  const context = remembered.get(model);
  remembered.delete(model);
  return context;
}

/** Frees the cache that the model keeps for the next turn of a chat. */
export function forget(model: AsyncModel): void {
  take(model)?.dispose();
}

/** The ids of the tokens that follow the prompt. A token in `stop` ends them, and is left out. */
export async function* generate(
  model: AsyncModel,
  prompt: Prompt,
  options: GenerateOptions = {},
): AsyncGenerator<number, void, undefined> {
  checkOptions(model, options);
  const ids = checkPrompt(prompt);
  const { maxTokens = Infinity, feeds = {}, signal } = options;
  const stop = new Set(Array.from(options.stop ?? [], Number));
  const sampler = new Sampler(options, ids);
  // What a cache holds depends on the feeds, which may have changed in place.
  const isReusable = !Object.keys(feeds).length;
  const context = (isReusable && take(model)) || new Context(model, feeds);
  let isFinished = false;
  try {
    let lastTurn = now();
    for (let count = 0; count < maxTokens; count++) {
      if (!count) await context.readAllButLast(ids, signal);
      const token = await context.predict(ids, sampler.next(), signal);
      if (token < 0) {
        fail('RUN_FAILED', `after ${ids.length} tokens, the logits hold NaN or no number at all`);
      }
      if (stop.has(token)) break;
      ids.push(token);
      sampler.note(token);
      yield token;
      // Short steps never let the event loop turn by themselves, so no page would show them.
      if (now() - lastTurn < SLICE_MILLISECONDS) continue;
      await nextTurn();
      lastTurn = now();
    }
    isFinished = true;
  } finally {
    if (isFinished && isReusable) {
      forget(model);
      remembered.set(model, context);
    } else {
      context.dispose();
    }
  }
}
