// The engine's operator table, read from the native build.
import { execFileSync } from 'node:child_process';
import { join } from 'node:path';
import { root } from '../support/toolchain.js';
import { TYPE_NAMES } from '../support/types.js';

const KINDS = [...TYPE_NAMES, 'sequence', 'map', 'none'];
const kindsIn = (mask) => KINDS.filter((_, index) => (mask >>> (index + 1)) & 1);

// The letters of a signature; see ln_op in src/ops/op.h.
const LETTERS = {
  l: ['int64'],
  i: ['int32', 'int64'],
  b: ['bool'],
  f: ['float32'],
  x: ['float16', 'bfloat16', 'float32', 'float64'],
  q: ['int8', 'uint8'],
  n: TYPE_NAMES.filter((name) => !/complex|string/.test(name)),
  a: TYPE_NAMES,
  s: ['sequence'],
  '*': KINDS,
};

function parseRow(line) {
  const { T, U, inputs: signature, newest, ...row } = JSON.parse(line);
  const letters = { ...LETTERS, T: kindsIn(T), U: kindsIn(U) };
  return {
    ...row,
    until: Math.min(row.until, newest),
    newest,
    inputs: [...signature.replace(/[|+]/g, '')].map((letter) => letters[letter]),
    required: signature.split('|')[0].replace('+', '').length,
    variadic: signature.includes('+'),
  };
}

/** `inputs` lists the types that each input takes. */
export const rows = execFileSync(join(root, 'build/native/operators'), { encoding: 'utf8' })
  .trim()
  .split('\n')
  .map(parseRow);
