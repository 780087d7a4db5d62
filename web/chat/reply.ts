import { Template } from '@huggingface/jinja';
import type { Tokenizer } from '@huggingface/tokenizers';
import { generate } from 'linnet-onnx/generate';
import type { AsyncModel } from 'linnet-onnx/worker';
import type { Eyes, Seen } from './picture.ts';

export interface Message {
  role: 'user' | 'assistant';
  content: string;
  picture?: Seen;
}

export interface Speaker {
  model: AsyncModel;
  /** Of a model that comes in parts. */
  embed?: AsyncModel;
  eyes?: Eyes;
  tokenizer: Tokenizer;
  /** In Jinja. A model that has none continues the text. */
  template?: string;
  /** The tokens that a template may name, such as `eos_token`. */
  specials: Record<string, string>;
  stop: number[];
}

export const MOST_TOKENS = 512;
const SETTINGS = { maxTokens: MOST_TOKENS, temperature: 0.6, topP: 0.9 };

function promptOf({ eyes, template, specials }: Speaker, messages: Message[]): string {
  if (!template)
    return messages.map(({ picture, content }) => (picture?.text ?? '') + content).join('');
  const inParts = ({ role, content, picture }: Message) => ({
    role,
    content: [...(picture ? [{ type: 'image' }] : []), { type: 'text', text: content }],
  });
  const turns = eyes ? messages.map(inParts) : messages;
  const prompt = new Template(template).render({
    ...specials,
    messages: turns,
    add_generation_prompt: true,
  });
  const pictures = messages.flatMap(({ picture }) => picture?.text ?? []);
  return eyes ? prompt.replaceAll(eyes.spelling[0], () => pictures.shift() ?? '') : prompt;
}

/** Yields the reply so far after each token. The cache from the turn before is reused. */
export async function* reply(
  speaker: Speaker,
  messages: Message[],
  signal: AbortSignal,
): AsyncGenerator<string> {
  const { model, embed, tokenizer, template, stop } = speaker;
  const { ids } = tokenizer.encode(promptOf(speaker, messages), { add_special_tokens: !template });
  const media = messages.flatMap(({ picture }) => picture ?? []);
  const tokens: number[] = [];
  for await (const token of generate(model, ids, { ...SETTINGS, embed, media, stop, signal })) {
    tokens.push(token);
    // A character may span tokens, so its first bytes are held back.
    yield tokenizer.decode(tokens, { skip_special_tokens: true }).replace(/\uFFFD+$/, '');
  }
}
