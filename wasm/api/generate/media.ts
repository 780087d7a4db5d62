// Finds the places in a prompt that the rows of a picture's or a sound's features take, and gives a
// picture the positions of multimodal RoPE, as Qwen's vision models have them.
import { countOf } from '../elements.js';
import { fail } from '../error.js';
import { isKept, type Kept } from '../run/kept.js';
import type { Media, Request } from './options.js';
import type { Text } from './text.js';

export interface Placement {
  features: Media['features'];
  /** Equal only for the same features in the same grid. */
  identity: string;
  /** The index in the prompt of each of its rows, in rising order. */
  places: number[];
}

const keptNumbers = new WeakMap<object, number>();
let lastKeptNumber = 0;

/** A kept tensor never changes, so it is known by its hold. Any other is known by a 64-bit hash. */
export function identityOf(features: Media['features']): string {
  if (isKept(features)) {
    const { hold } = (features as Kept).use('option media: ');
    if (!keptNumbers.has(hold)) keptNumbers.set(hold, ++lastKeptNumber);
    return `kept ${keptNumbers.get(hold)}`;
  }
  const { type, dims, data } = features;
  if (!ArrayBuffer.isView(data)) {
    fail('INVALID_INPUT', 'option media: expected the data of features as a typed array');
  }
  const words = new Uint32Array(Math.ceil(data.byteLength / 4));
  new Uint8Array(words.buffer).set(new Uint8Array(data.buffer, data.byteOffset, data.byteLength));
  let [low, high] = [0x243f6a88, 0x13198a2e];
  for (const word of words) {
    low = Math.imul(low ^ word, 0x85ebca6b);
    low ^= low >>> 13;
    high = Math.imul(high + word, 0xc2b2ae35) + low;
    high ^= high >>> 16;
  }
  return `${type} ${dims} ${low} ${high}`;
}

const rowCount = ({ features }: Pick<Media, 'features'>) => countOf(features.dims.slice(0, -1));

/**
 * Text counts up in all three rows. A picture's tokens have their frame, row and column, each added
 * to the position at which it starts, and the text goes on after its longer side. Frames that text
 * divides, as in Qwen3-VL's videos, each start anew.
 */
function placeOnGrids(text: Text, media: Request['media']): void {
  const cells = new Map<number, [cell: number[], side: number]>();
  for (const [index, { grid }] of media.entries()) {
    if (!grid) continue;
    const [, height = 1, width = 1] = grid;
    const { places } = text.placements[index] as Placement;
    let firstFrame = 0;
    for (const [row, place] of places.entries()) {
      const frame = Math.floor(row / (height * width));
      if (places[row - 1] !== place - 1) firstFrame = frame;
      const cell = [frame - firstFrame, Math.floor(row / width) % height, row % width];
      const endsFrame = (row + 1) % (height * width) === 0;
      const isLast = endsFrame && places[row + 1] !== place + 1;
      cells.set(place, [cell, isLast ? Math.max(height, width) : 0]);
    }
  }
  if (!cells.size) return;
  const planes: number[][] = [[], [], []];
  let [start, highest] = [text.nextPosition, 0];
  for (const place of text.ids.keys()) {
    const [cell, advance] = cells.get(place) ?? [[0, 0, 0], 1];
    for (const [axis, plane] of planes.entries()) plane.push(start + (cell[axis] as number));
    highest = Math.max(highest, start + Math.max(...cell));
    start += advance;
  }
  text.positions = planes;
  text.nextPosition = highest + 1;
}

export function placeMedia(text: Text, media: Request['media'], hasGridPositions: boolean): void {
  const free = new Map(media.map(({ token }) => [token, [] as number[]]));
  for (const [place, id] of text.ids.entries()) free.get(id)?.push(place);
  for (const [token, places] of free) {
    const own = media.filter((item) => item.token === token);
    const rows = own.reduce((sum, item) => sum + rowCount(item), 0);
    if (rows === places.length) continue;
    const problem = `the prompt has ${places.length} of token ${token}, but its features have ${rows} rows`;
    fail('INVALID_INPUT', `option media: ${problem}`);
  }
  text.placements = media.map((item) => {
    const { token, features, grid, identity } = item;
    const rows = rowCount(item);
    if (grid && countOf(grid) !== rows) {
      const problem = `grid [${grid.join(', ')}] has ${countOf(grid)} tokens, but its features have ${rows} rows`;
      fail('INVALID_INPUT', `option media: ${problem}`);
    }
    const places = free.get(token)?.splice(0, rows) as number[];
    return { features, identity: `${identity} ${grid}`, places };
  });
  if (hasGridPositions) placeOnGrids(text, media);
}
