// The command line's help text and flags, and the parsers of the flags' values.
import type { parseArgs } from 'node:util';

export const HELP = `usage: linnet inspect MODEL
       linnet run MODEL [FEED...] [--output NAME]... [--save FOLDER]
       linnet bench MODEL [FEED...] [--dim NAME=SIZE]... [--shape INPUT=DIMS]... [--runs COUNT]
       linnet tailor MODEL... [--save FOLDER]

  inspect   inputs, outputs, operators and size; fails if an operator is unsupported
  run       runs the model once, and prints or saves the outputs
  bench     times the model and names its slowest nodes; inputs without a FEED are generated
  tailor    builds smaller binaries with only what these models need, into FOLDER or here

MODEL is a path or a URL. A FEED is one of:
  INPUT=FILE     a .npy, .pb or .json file with that input's value
  INPUT=JSON     the value itself, as in sr=16000 or ids=[[1,2]]
  FILE.npy|.pb   the value of the next input that has none
  FILE.json      an object of values, by input name

  --output NAME        compute only this output
  --save FOLDER        write each output to a .npy file, or to .json if NumPy lacks its type
  --dim NAME=SIZE      the size of a named dimension; 1 by default
  --shape INPUT=DIMS   an input's whole shape, as in image=1x3x224x224
  --runs COUNT         how many runs to time; by default, as many as fit in two seconds
  --device DEVICE      cpu (the default), gpu or auto; a GPU needs the package "webgpu"
  --threads COUNT      by default up to 4
  --no-optimize        run the graph as it is written
  --wasm FILE          another binary of the engine
  --json               print JSON
  -h, --help`;

export const OPTIONS = {
  output: { type: 'string', multiple: true },
  save: { type: 'string' },
  dim: { type: 'string', multiple: true },
  shape: { type: 'string', multiple: true },
  runs: { type: 'string' },
  device: { type: 'string' },
  threads: { type: 'string' },
  'no-optimize': { type: 'boolean' },
  wasm: { type: 'string' },
  json: { type: 'boolean' },
  help: { type: 'boolean', short: 'h' },
} as const;

export type Flags = ReturnType<typeof parseArgs<{ options: typeof OPTIONS }>>['values'];

/** A fault in the command line itself. */
export class UsageError extends Error {}

export function wholeNumber(text: string, flag: string, lowest: number): number {
  if (/^\d+$/.test(text) && Number(text) >= lowest) return Number(text);
  throw new UsageError(`--${flag} expected a whole number of ${lowest} or more, but got "${text}"`);
}

/** The `NAME=VALUE` settings of a repeated flag. Each name must be one of `known`. */
export function settings(given: string[] = [], flag: string, known: string[]): Map<string, string> {
  return new Map(
    given.map((setting) => {
      const [, name = setting, value = ''] = /^(.*)=(.*)$/s.exec(setting) ?? [];
      if (known.includes(name)) return [name, value];
      const choices = [...new Set(known)].join(', ') || 'none';
      throw new UsageError(`--${flag} names "${name}", but the model has: ${choices}`);
    }),
  );
}
