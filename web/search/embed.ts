// const [model, tokenizer] = [await load('minilm.onnx'), new Tokenizer(tokenizerJson, {})];
// similarity(await embed(model, tokenizer, 'a cat'), await embed(model, tokenizer, 'a kitten'));
import type { Tokenizer } from '@huggingface/tokenizers';
import type { AsyncModel, Tensor } from 'linnet-onnx/worker';

const MOST_TOKENS = 256;

/** The mean of the tokens' vectors, scaled to a length of 1. */
export async function embed(
  model: AsyncModel,
  tokenizer: Tokenizer,
  text: string,
  signal?: AbortSignal,
): Promise<number[]> {
  const { ids } = tokenizer.encode(text);
  ids.splice(MOST_TOKENS - 1, Math.max(ids.length - MOST_TOKENS, 0)); // keeps the closing token
  const feeds = {
    input_ids: [ids],
    attention_mask: [ids.map(() => 1)],
    token_type_ids: [ids.map(() => 0)],
  };
  const outputs = await model.run(feeds, { signal });
  const tokens = outputs.last_hidden_state as Tensor<'float32'>;
  const size = tokens.data.length / ids.length;
  const sum = new Array(size).fill(0);
  tokens.data.forEach((value, index) => {
    sum[index % size] += value;
  });
  const length = Math.hypot(...sum);
  return sum.map((value) => value / length);
}

/** From -1 to 1, where 1 is the same meaning. */
export const similarity = (a: number[], b: number[]): number =>
  a.reduce((sum, value, index) => sum + value * (b[index] as number), 0);
