// Reads a language model's files, as Hugging Face's libraries save them.
import { Tokenizer } from '@huggingface/tokenizers';
import type { AsyncModel, Device } from 'linnet-onnx';
import { generate } from 'linnet-onnx/generate';
import { type Folder, fromJson } from '../shared/folder.ts';
import { type Eyes, type Preprocessing, spellingFor } from './picture.ts';
import type { Speaker } from './reply.ts';

type Token = string | { content: string } | null;

interface TokenizerConfig {
  chat_template?: string | { name: string; template: string }[];
  bos_token?: Token;
  eos_token?: Token;
}

/** Some models end a turn with one of these, and keep `eos_token` for the end of a document. */
const TURN_ENDS = [
  '<|im_end|>',
  '<end_of_utterance>',
  '<|eot_id|>',
  '<end_of_turn>',
  '<|end|>',
  '<|endoftext|>',
];

const textOf = (token?: Token) => (typeof token === 'string' ? token : (token?.content ?? ''));

const EMBED = /embed.*\.onnx$/i;
const VISION = /vision.*\.onnx$/i;
const DECODER = /^(?!.*(embed|vision|audio)).*\.onnx$/i;

/** Generates one token, which shows that the file is a language model and how many words it has. */
async function checkFit(
  { model, embed, tokenizer }: Speaker,
  names: string[],
  signal: AbortSignal,
) {
  let words = 0;
  const process = (logits: Float32Array) => (words = logits.length);
  for await (const _ of generate(model, [0], { embed, process, signal })) break;
  const known = new Set(tokenizer.get_vocab(true).values()).size;
  // A model's table may be padded, and a tokenizer may add a token that only its pictures use.
  const padding = Math.min(Math.max(1024, words / 64), words / 4);
  if (known < words - padding || known > words * 1.001) {
    throw new Error(
      `${names[0]} has ${known} tokens, but ${names[1]} has ${words}: they do not belong together.`,
    );
  }
}

async function openEyes(
  folder: Folder,
  tokenizer: Tokenizer,
  load: (file: File) => Promise<AsyncModel>,
): Promise<Eyes | undefined> {
  const [file, settings] = [folder.find(VISION), folder.find(/^preprocessor_config.*\.json$/i)];
  if (!file) return;
  const spelling = spellingFor(tokenizer);
  if (!spelling) throw new Error(`The tokenizer has no token for the pictures of ${file.name}.`);
  const preprocessing = settings
    ? await fromJson(settings, (json: Preprocessing) => ({ ...json }))
    : {};
  return { encoder: await load(file), preprocessing, spelling };
}

export function closeSpeaker(speaker: Speaker | undefined): void {
  for (const model of [speaker?.model, speaker?.embed, speaker?.eyes?.encoder]) model?.dispose();
}

export async function openSpeaker(
  folder: Folder,
  device: Device,
  signal: AbortSignal,
): Promise<Speaker> {
  const files = folder.need({
    model: [DECODER, 'an .onnx file'],
    tokenizer: [/^tokenizer(?!_config).*\.json$/i, 'tokenizer.json'],
    config: [/^tokenizer_config.*\.json$/i, 'tokenizer_config.json'],
  });
  const config = await fromJson(files.config, (json: TokenizerConfig) => ({ ...json }));
  const tokenizer = await fromJson(files.tokenizer, (json) => new Tokenizer(json, config));
  const stated = Array.isArray(config.chat_template)
    ? config.chat_template.find(({ name }) => name === 'default')?.template
    : config.chat_template;
  const apart = folder.find(/^chat_template.*\.json$/i);
  const template =
    stated ??
    (await folder.find(/\.jinja$/i)?.text()) ??
    (apart && (await fromJson(apart, (json: { chat_template?: string }) => json.chat_template)));
  const specials = { bos_token: textOf(config.bos_token), eos_token: textOf(config.eos_token) };
  const stop = [specials.eos_token, ...TURN_ENDS].flatMap(
    (token) => tokenizer.token_to_id(token) ?? [],
  );
  const load = (file: File) => folder.load(file, device, signal);
  const speaker: Speaker = { model: await load(files.model), tokenizer, template, specials, stop };
  try {
    if (speaker.model.inputs.some(({ name }) => name === 'inputs_embeds')) {
      speaker.embed = await load(folder.need({ embed: [EMBED, 'embed_tokens.onnx'] }).embed);
      speaker.eyes = await openEyes(folder, tokenizer, load);
    }
    await checkFit(speaker, [files.tokenizer.name, files.model.name], signal);
    return speaker;
  } catch (error) {
    closeSpeaker(speaker);
    throw error;
  }
}
