// linnet-onnx/generate: a language model's tokens one after another, and the likelihood of given ones.
import { fail, show } from './error.js';
import { searchBeams } from './generate/beams.js';
import { Conversation } from './generate/conversation.js';
import {
  checkIds,
  checkRequest,
  type GenerateOptions,
  type Prompt,
  type Request,
  type ScoreOptions,
} from './generate/options.js';
import { sample } from './generate/sample.js';
import { scoreContinuations } from './generate/score.js';
import type { AsyncModel } from './types.js';

export { forget } from './generate/history.js';
export type { Media, TokenInfo, TokenLogprob } from './generate/options.js';
export type { GenerateOptions, Prompt, ScoreOptions };

type Start = () => [Request, GenerateOptions];

async function* tokensOf(model: AsyncModel, start: Start): AsyncGenerator<number, void, undefined> {
  const [request, options] = start();
  const conversation = await Conversation.open(model, request);
  try {
    const choose = (options.beams ?? 1) > 1 ? searchBeams : sample;
    for await (const info of choose(conversation, options)) {
      if (options.onToken) await options.onToken(info);
      yield info.token;
    }
  } finally {
    conversation.close();
  }
}

/** The ids of the tokens that follow the prompt. A token in `stop` ends them, and is left out. */
export function generate(
  model: AsyncModel,
  prompt: Prompt,
  options: GenerateOptions = {},
): AsyncGenerator<number, void, undefined> {
  // A generator's body waits for the first `next`. The arguments are copied now, but what is wrong
  // with them is thrown then, like every other error.
  try {
    const request = checkRequest('generate', model, prompt, options);
    const settings = { ...options, stop: Array.from(options.stop ?? [], Number) };
    return tokensOf(model, () => [request, settings]);
  } catch (error) {
    return tokensOf(model, () => {
      throw error;
    });
  }
}

/** The summed log-probability of each continuation after the prompt, which is read once. */
export async function score(
  model: AsyncModel,
  prompt: Prompt,
  continuations: readonly Prompt[],
  options: ScoreOptions = {},
): Promise<number[]> {
  if (!Array.isArray(continuations)) {
    fail('INVALID_INPUT', `expected an array of continuations, but got ${show(continuations)}`);
  }
  const texts = continuations.map((ids, index) => checkIds(`continuation ${index}`, ids));
  const conversation = await Conversation.open(
    model,
    checkRequest('score', model, prompt, options),
  );
  try {
    return await scoreContinuations(conversation, texts);
  } finally {
    conversation.close();
  }
}
