import type { Tokenizer } from '@huggingface/tokenizers';
import { generate, score } from 'linnet-onnx/generate';
import type { AsyncModel } from 'linnet-onnx/worker';
import { logMel, RATE } from './features.ts';
import { type Segment, segmentsOf, specialId, timestampRules } from './timestamps.ts';

export interface Whisper {
  spectrogram: AsyncModel;
  encoder: AsyncModel;
  decoder: AsyncModel;
  tokenizer: Tokenizer;
}

export interface Transcript {
  language: string;
  segments: Segment[];
  /** If the model has left the end of the clip unwritten, the second at which that begins. */
  resumeAt?: number;
}

/** Where the models that know only English have their end of text. */
const ENGLISH_END = 50256;
// Whisper's usual guards. A text that fails them is drawn again, at the next temperature.
const TEMPERATURES = [0, 0.2, 0.4, 0.6, 0.8, 1];
const LEAST_MEAN_LOGPROB = -1;
const MOST_COMPRESSION = 2.4;
const NO_SPEECH_CHANCE = 0.6;
/** In noise the model makes up a sentence that it doubts, even if it is not sure of silence. */
const MADE_UP_LOGPROB = -2;
const SURE_SILENCE = 0.8;
const MOST_TOKENS = 224;

/** The codes of the languages that a model can be asked for. Their tokens follow the start token. */
export function languagesOf(tokenizer: Tokenizer): string[] {
  if (specialId(tokenizer, 'endoftext') === ENGLISH_END) return [];
  const first = specialId(tokenizer, 'startoftranscript') + 1;
  const length = specialId(tokenizer, 'translate') - first;
  return Array.from({ length }, (_, index) => tokenizer.decode([first + index]).slice(2, -2));
}

/** A text that has fallen into a loop compresses far better than speech. */
async function isLooping(segments: Segment[]): Promise<boolean> {
  const text = new Blob([segments.map(({ text }) => text).join(' ')]);
  const packed = new Response(text.stream().pipeThrough(new CompressionStream('deflate')));
  return text.size > MOST_COMPRESSION * (await packed.blob()).size;
}

/**
 * Transcribes up to 30 seconds of sound at 16 kHz, and gives `onToken` the transcript so far after
 * each token. Without `chosen`, the language is the one that the model hears.
 */
export async function transcribe(
  { spectrogram, encoder, decoder, tokenizer }: Whisper,
  samples: Float32Array,
  chosen: string | undefined,
  signal: AbortSignal,
  onToken: (soFar: Transcript) => void,
): Promise<Transcript> {
  const id = (name: string) => specialId(tokenizer, name);
  const bands = Number(encoder.inputs[0]?.dims?.[1]) || 80;
  const input_features = await logMel(spectrogram, samples, bands, signal);
  const { last_hidden_state } = await encoder.run({ input_features }, { signal });
  const options = { feeds: { encoder_hidden_states: last_hidden_state }, signal };

  // After the start token, the model names the language or says that none is spoken.
  const prompt = [id('startoftranscript')];
  const languages = languagesOf(tokenizer);
  const firsts = [id('notimestamps') - 1, ...languages.map(id)].map((token) => [token]);
  const [noSpeech = 0, ...chances] = await score(decoder, prompt, firsts, options);
  const silence = Math.exp(noSpeech);
  const language = chosen ?? languages[chances.indexOf(Math.max(...chances))] ?? 'en';
  if (languages.length) prompt.push(id(language), id('transcribe'));

  const process = timestampRules(tokenizer, samples.length / RATE);
  const settings = {
    ...options,
    process,
    stop: [id('endoftext')],
    maxTokens: MOST_TOKENS,
    seed: 1,
  };
  let best = { tokens: [] as number[], mean: -Infinity };
  for (const temperature of silence > SURE_SILENCE ? [] : TEMPERATURES) {
    const tokens: number[] = [];
    let sum = 0;
    const add = ({ logprob }: { logprob: number }) => (sum += logprob);
    for await (const token of generate(decoder, prompt, {
      ...settings,
      temperature,
      onToken: add,
    })) {
      tokens.push(token);
      onToken({ language, segments: segmentsOf(tokenizer, tokens) });
    }
    const mean = sum / tokens.length;
    const loops = await isLooping(segmentsOf(tokenizer, tokens));
    if (!loops && mean > best.mean) best = { tokens, mean };
    if (!loops && mean > LEAST_MEAN_LOGPROB) break;
    const isNoise = silence > NO_SPEECH_CHANCE || mean - silence < MADE_UP_LOGPROB;
    if (isNoise && !temperature) return { language, segments: [] };
  }
  const segments = segmentsOf(tokenizer, best.tokens);
  // After a timestamp that closes no segment, or at the limit, speech goes on that is not written.
  const [before = 0, last = 0] = best.tokens.slice(-2);
  const isUnfinished =
    Math.min(before, last) > id('notimestamps') || best.tokens.length === MOST_TOKENS;
  const closed = segments.filter(({ end }) => end);
  if (!isUnfinished || !closed.length) return { language, segments };
  return { language, segments: closed, resumeAt: closed.at(-1)?.end };
}
