// What `generate` asks of a run, beyond the public options.
import type { Engine, Pointer } from '../engine.js';
import type { RunOptions } from '../types.js';
import { writeValue } from './values.js';

/** An ln_token_choice, and the tokens that its penalty applies to. */
export interface Sampling {
  temperature: number;
  topK: number;
  topP: number;
  penalty: number;
  /** From 0 up to 1. */
  random: number;
  seen: Int32Array;
}

export interface Decoding {
  /** Kept feeds of which the run is to see only the first `length` along an axis. */
  shorten?: Record<string, [axis: number, length: number]>;
  /** Feeds to keep for later runs. Each comes back under `heldName` of its input. */
  hold?: string[];
  /** This output comes back as one int32: the token chosen from its last row, or -1 for none. */
  sample?: [output: string, sampling: Sampling];
}

/** Entries are bundled apart and a worker gets a copy, so it goes by a plain name. */
export const DECODING = 'linnet:decoding';

export type DecodingOptions = RunOptions & { [DECODING]?: Decoding };

export const heldName = (input: string): string => `${DECODING}:${input}`;

const INT32 = 6;

export function askForToken(engine: Engine, output: number, sampling: Sampling): void {
  const { temperature, topK, topP, penalty, random, seen } = sampling;
  const tokens: Pointer = writeValue(engine, { type: INT32, dims: [seen.length], data: seen });
  engine.check(engine.exports.sample(output, temperature, topK, topP, penalty, random, tokens));
}
