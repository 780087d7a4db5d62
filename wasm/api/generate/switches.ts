// Length switches are the values by which a model changes its rotary tables once the text is long,
// as LongRoPE and dynamic NTK scaling do. src/graph/length_switches.c finds them, and each run gives
// them as a list of numbers.
import type { AsyncModel } from '../types.js';
import { CHUNK, type Decoder } from './decoder.js';

/** For each model, which of its switches are the same for all short texts. */
const steadiness = new WeakMap<AsyncModel, boolean[] | undefined>();

/**
 * The engine also lists values that only tell a step from a prompt, or follow the length of the
 * cache. They differ between two tokens and the step after them, where no real switch does.
 */
async function findSteady(decoder: Decoder): Promise<boolean[] | undefined> {
  const blank = decoder.blank();
  try {
    const rows = [[0, 0, 0]];
    await blank.step(rows, 2);
    const first = blank.cache.switches as Float32Array;
    const second = await blank.probe(rows, 3, blank.cache.copy());
    if (first.length !== second.length) return;
    return Array.from(first, (value, index) => Object.is(value, second[index]));
  } finally {
    blank.dispose();
  }
}

export async function switchesDiffer(decoder: Decoder, a: Float32Array, b: Float32Array) {
  const differsAt = (value: number, index: number) => !Object.is(value, b[index]);
  if (a.length === b.length && !a.some(differsAt)) return false;
  const { model } = decoder.setup;
  if (!steadiness.has(model)) steadiness.set(model, await findSteady(decoder));
  const steady = steadiness.get(model);
  if (!steady) return false;
  if (a.length !== b.length || a.length !== steady.length) return true;
  return a.some((value, index) => steady[index] && differsAt(value, index));
}

/**
 * The fewest tokens, to within a chunk, that have the switches of the whole text, by bisection. It is
 * the whole text if its first `lead` tokens have others.
 */
export async function firstSpanLength(decoder: Decoder, rows: number[][], lead: number) {
  const { length } = rows[0] as number[];
  const whole = await decoder.probe(rows, length);
  const fits = async (end: number) =>
    !(await switchesDiffer(decoder, await decoder.probe(rows, end), whole));
  if (!(await fits(lead))) return length;
  let [short, enough] = [0, lead];
  while (enough - short > CHUNK) {
    const middle = Math.ceil((short + enough) / 2);
    if (await fits(middle)) enough = middle;
    else short = middle;
  }
  return enough;
}
