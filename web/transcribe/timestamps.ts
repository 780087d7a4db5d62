// Whisper's rules for which token may come next, and the segments that its timestamps mark out.
import type { Tokenizer } from '@huggingface/tokenizers';

export interface Segment {
  /** In seconds from the start of the clip. The end is unknown while the segment is written. */
  start: number;
  end?: number;
  text: string;
}

const SECONDS_PER_TIMESTAMP = 0.02;
/** The first segment starts within a second, as in training. */
const LATEST_FIRST_TIMESTAMP = 50;

/** What subtitles write around sounds and speakers, as in "(sad music)". */
const ANNOTATIONS = [
  ...'"#()*+/:;<=>@[\\]^_`{|}~「」『』',
  ...'<< >> -- --- -( -[ (( )) [[ ]]'.split(' '),
];
const NOTES = [...'♩♪♫♬♭♮♯', '♪♪', '♪♪♪'];

export const specialId = (tokenizer: Tokenizer, name: string): number =>
  tokenizer.token_to_id(`<|${name}|>`) as number;

function annotationIds(tokenizer: Tokenizer): number[] {
  const idsOf = (text: string) => tokenizer.encode(text, { add_special_tokens: false }).ids;
  const spellings = (symbols: string[]) => symbols.flatMap((text) => [text, ` ${text}`]).map(idsOf);
  const whole = [...spellings(ANNOTATIONS), idsOf(' -')].filter(({ length }) => length === 1);
  // A note takes several tokens, of which the first starts no word.
  return [...whole, ...spellings(NOTES)].map(([first]) => first as number);
}

/** A `process` function: timestamps come in pairs between texts, never go back, and stay in the clip. */
export function timestampRules(tokenizer: Tokenizer, seconds: number) {
  const end = specialId(tokenizer, 'endoftext');
  const zero = specialId(tokenizer, 'notimestamps') + 1;
  const annotations = annotationIds(tokenizer);
  return (logits: Float32Array, tokens: number[]): void => {
    const forbid = (from: number, to?: number) => logits.fill(-Infinity, from, to);
    for (const id of annotations) forbid(id, id + 1);
    forbid(end + 1, zero);
    forbid(zero + Math.ceil(seconds / SECONDS_PER_TIMESTAMP) + 1);
    const [before = zero, last] = [tokens.at(-2), tokens.at(-1)];
    if (last === undefined) {
      forbid(0, zero);
      forbid(zero + LATEST_FIRST_TIMESTAMP + 1);
      return;
    }
    const hasEnded = last >= zero && before < zero;
    if (hasEnded) forbid(0, end);
    else if (last >= zero) forbid(zero);
    forbid(zero, (tokens.findLast((id) => id >= zero) as number) + Number(!hasEnded));
    // A timestamp is due when all of them together are likelier than any other token.
    const best = logits.subarray(0, zero).reduce((a, b) => Math.max(a, b));
    const odds = logits.subarray(zero).reduce((sum, logit) => sum + Math.exp(logit - best), 0);
    if (odds > 1) forbid(0, zero);
  };
}

export function segmentsOf(tokenizer: Tokenizer, tokens: number[]): Segment[] {
  const zero = specialId(tokenizer, 'notimestamps') + 1;
  const timeOf = (id: number) => (id - zero) * SECONDS_PER_TIMESTAMP;
  const stamps = [...tokens.keys()].filter((at) => (tokens[at] as number) >= zero);
  return stamps.flatMap((at, index) => {
    const next = stamps[index + 1];
    const words = tokens.slice(at + 1, next);
    // A character may span tokens, so its first bytes are held back.
    const text = words.length
      ? tokenizer
          .decode(words)
          .replace(/\uFFFD+$/, '')
          .trim()
      : '';
    const end = next === undefined ? undefined : timeOf(tokens[next] as number);
    return text ? [{ start: timeOf(tokens[at] as number), end, text }] : [];
  });
}
