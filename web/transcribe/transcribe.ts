import type { Tokenizer } from '@huggingface/tokenizers';
import { generate } from 'linnet-onnx/generate';
import type { AsyncModel, Tensor } from 'linnet-onnx/worker';
import { logMel } from './features.ts';

export interface Whisper {
  spectrogram: AsyncModel;
  encoder: AsyncModel;
  decoder: AsyncModel;
  tokenizer: Tokenizer;
}

/** Where the models that know only English have their end of text. */
const ENGLISH_END = 50256;

/** Yields the text so far after each token, for up to 30 seconds of sound at 16 kHz. */
export async function* transcribe(
  { spectrogram, encoder, decoder, tokenizer }: Whisper,
  samples: Float32Array,
  signal: AbortSignal,
): AsyncGenerator<string> {
  const id = (name: string) => tokenizer.token_to_id(`<|${name}|>`) as number;
  const bands = Number(encoder.inputs[0]?.dims?.[1]) || 80;
  const input_features = await logMel(spectrogram, samples, bands, signal);
  const { last_hidden_state } = await encoder.run({ input_features }, { signal });
  const options = { feeds: { encoder_hidden_states: last_hidden_state as Tensor }, signal };

  const prompt = [id('startoftranscript')];
  if (id('endoftext') !== ENGLISH_END) {
    // Left to itself, the model first names the language that it hears, or says that none is spoken.
    let language = id('en');
    for await (const token of generate(decoder, prompt, { ...options, maxTokens: 1 })) {
      if (token === (id('nospeech') ?? id('nocaptions'))) return;
      if (/^<\|[a-z]{2,3}\|>$/.test(tokenizer.decode([token]))) language = token;
    }
    prompt.push(language, id('transcribe'));
  }
  prompt.push(id('notimestamps'));

  const tokens: number[] = [];
  const stop = [id('endoftext')];
  for await (const token of generate(decoder, prompt, { ...options, stop, maxTokens: 224 })) {
    tokens.push(token);
    // A character may span tokens, so its first bytes are held back.
    yield tokenizer
      .decode(tokens, { skip_special_tokens: true })
      .replace(/\uFFFD+$/, '')
      .trim();
  }
}
