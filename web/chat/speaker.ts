// Reads a language model's files, as Hugging Face's libraries save them.
import { Tokenizer } from '@huggingface/tokenizers';
import type { Device } from 'linnet-onnx';
import { type Folder, fromJson } from '../shared/folder.ts';
import type { Speaker } from './reply.ts';

type Token = string | { content: string } | null;

interface TokenizerConfig {
  chat_template?: string | { name: string; template: string }[];
  bos_token?: Token;
  eos_token?: Token;
}

/** Some models end a turn with one of these, and keep `eos_token` for the end of a document. */
const TURN_ENDS = ['<|im_end|>', '<|eot_id|>', '<end_of_turn>', '<|end|>', '<|endoftext|>'];

const textOf = (token?: Token) => (typeof token === 'string' ? token : (token?.content ?? ''));

export async function openSpeaker(
  folder: Folder,
  device: Device,
  signal: AbortSignal,
): Promise<Speaker> {
  const files = folder.need({
    model: [/\.onnx$/i, 'an .onnx file'],
    tokenizer: [/^tokenizer(?!_config).*\.json$/i, 'tokenizer.json'],
    config: [/^tokenizer_config.*\.json$/i, 'tokenizer_config.json'],
  });
  const config = await fromJson(files.config, (json: TokenizerConfig) => ({ ...json }));
  const tokenizer = await fromJson(files.tokenizer, (json) => new Tokenizer(json, config));
  const stated = Array.isArray(config.chat_template)
    ? config.chat_template.find(({ name }) => name === 'default')?.template
    : config.chat_template;
  const template = stated ?? (await folder.find(/\.jinja$/i)?.text());
  const specials = { bos_token: textOf(config.bos_token), eos_token: textOf(config.eos_token) };
  const stop = [specials.eos_token, ...TURN_ENDS].flatMap(
    (token) => tokenizer.token_to_id(token) ?? [],
  );
  const model = await folder.load(files.model, device, signal);
  return { model, tokenizer, template, specials, stop };
}
