// Checks a caller's options, for both entries.
import { classOf, fail, show } from './error.js';
import type { LoadOptions } from './types.js';

type Rule = [expected: string, fits: (value: unknown) => boolean];

const COUNT: Rule = ['a number of 1 or more', (value) => typeof value === 'number' && value >= 1];

const RULES: Partial<Record<keyof LoadOptions, Rule>> = {
  threads: COUNT,
  maxMemory: COUNT,
  optimize: ['true or false', (value) => typeof value === 'boolean'],
  onProgress: ['a function', (value) => typeof value === 'function'],
  externalData: ['an object of sources by location', (value) => classOf(value) === 'Object'],
};

function refuse(name: string, expected: string, value: unknown): never {
  return fail('INVALID_INPUT', `${name}: expected ${expected}, but got ${show(value)}`);
}

/** Throws its reason too, if it has aborted. */
export function checkSignal(signal: AbortSignal | undefined): void {
  if (signal && !signal.throwIfAborted) refuse('option signal', 'an AbortSignal', signal);
  signal?.throwIfAborted();
}

export function checkLoadOptions(options: LoadOptions): void {
  if (classOf(options) !== 'Object') refuse('options', 'an object', options);
  for (const [name, [expected, fits]] of Object.entries(RULES)) {
    const value = options[name as keyof LoadOptions];
    if (value !== undefined && !fits(value)) refuse(`option ${name}`, expected, value);
  }
  // One of these may reject long before its turn comes, and Node would take that for unhandled.
  for (const source of Object.values(options.externalData ?? {})) {
    Promise.resolve(source).catch(() => {});
  }
  checkSignal(options.signal);
}
