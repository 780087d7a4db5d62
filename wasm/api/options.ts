// Validates the options of `load`, `inspect` and `run`, on the main thread and for a worker alike.
// Each option has a rule in a table. A wrong value is an error, and an unknown name a warning.
import { classOf, fail, show } from './error.js';
import type { LoadOptions, RunOptions } from './types.js';

export type Rule = [expected: string, fits: (value: unknown) => boolean];

const COUNT: Rule = ['a number of 1 or more', (value) => typeof value === 'number' && value >= 1];
const FLAG: Rule = ['true or false', (value) => typeof value === 'boolean'];

const RULES: Partial<Record<keyof LoadOptions, Rule>> = {
  threads: COUNT,
  maxMemory: COUNT,
  device: [
    "'cpu', 'gpu', 'auto' or a GPUDevice",
    (value) => ['cpu', 'gpu', 'auto'].includes(value as string) || 'queue' in Object(value),
  ],
  optimize: FLAG,
  cache: [
    'true, false or { maxBytes }',
    (value) => FLAG[1](value) || COUNT[1](Object(value).maxBytes),
  ],
  integrity: [
    'a string, or an object of strings by location',
    (value) => /^(String|Object)$/.test(classOf(value)),
  ],
  onProgress: ['a function', (value) => typeof value === 'function'],
  operators: [
    "an object of functions by 'domain:Name'",
    (value) =>
      classOf(value) === 'Object' &&
      Object.values(value as object).every((item) => typeof item === 'function'),
  ],
  externalData: [
    'an object of sources by location, or a function',
    (value) => classOf(value) === 'Object' || typeof value === 'function',
  ],
};

const RUN_OPTIONS = ['outputs', 'signal', 'keep'];

const warnings = new Set<string>();

export function warnOnce(message: string): void {
  if (!warnings.has(message)) console.warn(`linnet-onnx: ${message}`);
  warnings.add(message);
}

/** Not an error, since programs that pass such an option must keep working. */
function warnOfUnknown(kind: string, options: object, known: string[]): void {
  for (const name of Object.keys(options)) {
    if (known.includes(name) || name.startsWith('linnet:')) continue;
    warnOnce(`the unknown ${kind} option ${show(name)} is ignored; there are ${known.join(', ')}`);
  }
}

function refuse(name: string, expected: string, value: unknown): never {
  return fail('INVALID_INPUT', `${name}: expected ${expected}, but got ${show(value)}`);
}

/** Checks that the option is an AbortSignal, and throws its reason if it has aborted. */
export function checkSignal(signal: AbortSignal | undefined): void {
  if (signal && !signal.throwIfAborted) refuse('option signal', 'an AbortSignal', signal);
  signal?.throwIfAborted();
}

export function checkRunOptions(options: RunOptions | undefined): void {
  if (options && classOf(options) === 'Object') warnOfUnknown('run', options, RUN_OPTIONS);
  else if (options)
    warnOnce(`run options are ignored: expected an object, but got ${show(options)}`);
}

/** `others` are the options that have no rule. */
export function checkRules(
  kind: string,
  options: object,
  rules: Record<string, Rule>,
  others: string[],
): void {
  if (classOf(options) !== 'Object') refuse('options', 'an object', options);
  warnOfUnknown(kind, options, [...Object.keys(rules), ...others]);
  for (const [name, [expected, fits]] of Object.entries(rules)) {
    const value: unknown = Reflect.get(options, name);
    if (value !== undefined && !fits(value)) refuse(`option ${name}`, expected, value);
  }
}

/** `inspect` knows them all too, so that one object can serve both calls. */
export function checkLoadOptions(options: LoadOptions): void {
  checkRules('load', options, RULES, ['signal', 'wasm']);
  // One of these may reject long before its turn comes, and Node would take that for unhandled.
  for (const source of Object.values(options.externalData ?? {})) {
    Promise.resolve(source).catch(() => {});
  }
  checkSignal(options.signal);
}
