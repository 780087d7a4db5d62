// All that is known of a text before its first token is generated, as the decoder reads it.
import type { Feeds } from '../types.js';
import type { Placement } from './media.js';

export interface Text {
  /** The prompt, without padding. */
  ids: number[];
  /** A flag for each token that `startingState` holds, which is 0 for padding. */
  earlierMask: number[];
  /** By input name: what the first run is fed in place of an empty cache. */
  startingState: Feeds;
  /** The feeds that go to every run unchanged. */
  feeds: Feeds;
  /** The prompt's positions, in one row or several, unless they just count up. */
  positions: number[][] | undefined;
  /** The position of the first token that `positions` does not cover. */
  nextPosition: number;
  /** By input name. */
  tokenTypes: Map<string, number[]>;
  placements: Placement[];
}

export const plainText = (ids: number[], feeds: Feeds): Text => ({
  ids,
  earlierMask: [],
  startingState: {},
  feeds,
  positions: undefined,
  nextPosition: 0,
  tokenTypes: new Map(),
  placements: [],
});

/** The positions of `length` tokens from `first` on, in each row. */
export function positionsOf(text: Text, first: number, length: number): number[][] {
  return (text.positions ?? [[]]).map((row) =>
    Array.from({ length }, (_, i) => row[first + i] ?? text.nextPosition + first + i - row.length),
  );
}
