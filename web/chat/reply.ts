import { Template } from '@huggingface/jinja';
import type { Tokenizer } from '@huggingface/tokenizers';
import { generate } from 'linnet-onnx/generate';
import type { AsyncModel } from 'linnet-onnx/worker';

export interface Message {
  role: 'user' | 'assistant';
  content: string;
}

export interface Speaker {
  model: AsyncModel;
  tokenizer: Tokenizer;
  /** In Jinja. A model that has none continues the text. */
  template?: string;
  /** The tokens that a template may name, such as `eos_token`. */
  specials: Record<string, string>;
  stop: number[];
}

const SETTINGS = { maxTokens: 512, temperature: 0.6, topP: 0.9 };

/** Yields the reply so far after each token. The cache from the turn before is reused. */
export async function* reply(
  { model, tokenizer, template, specials, stop }: Speaker,
  messages: Message[],
  signal: AbortSignal,
): AsyncGenerator<string> {
  const prompt = template
    ? new Template(template).render({ ...specials, messages, add_generation_prompt: true })
    : messages.map(({ content }) => content).join('');
  const { ids } = tokenizer.encode(prompt, { add_special_tokens: !template });
  const tokens: number[] = [];
  for await (const token of generate(model, ids, { ...SETTINGS, stop, signal })) {
    tokens.push(token);
    // A character may span tokens, so its first bytes are held back.
    yield tokenizer.decode(tokens, { skip_special_tokens: true }).replace(/\uFFFD+$/, '');
  }
}
