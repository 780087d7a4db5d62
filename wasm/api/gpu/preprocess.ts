// A line-by-line preprocessor for the directives that WGSL lacks:
//   #include NAME                  The first one for each shader inserts its text.
//   #if, #elif, #else, #endif      A condition is flags, each perhaps after a `!`, joined by `&&` and `||`.
//   #for NAME in COUNT, #endfor    Unrolls a loop: the body is repeated, each time as a block that
//                                  starts with `const NAME = 0;`, 1 and so on. It cannot `break`.
// Safari and Firefox add a counter to every real loop, which keeps their compilers from unrolling
// it, and so from keeping the arrays that it indexes in registers.
//
// A COUNT is numbers and constants joined by `*` and `/`. A constant is the dispatch's, or comes
// from an earlier line `const NAME = COUNT;`.
import shaders from 'linnet:shaders';

/** What a shader's directives can refer to. */
export class Definitions {
  readonly constants = new Map<string, number>();
  readonly included = new Set<string>();
  constructor(readonly flags = new Set<string>()) {}
}

function holds(condition: string, flags: Set<string>): boolean {
  const isMet = (term: string) => flags.has(term.replace('!', '').trim()) !== term.includes('!');
  return condition.split('||').some((terms) => terms.split('&&').every(isMet));
}

/** The value of a COUNT, or NaN for any other expression. */
function evaluate(count: string, constants: Map<string, number>): number {
  let result = 1;
  for (const [, operator, term = ''] of `*${count}`.matchAll(/([*/])([^*/]*)/g)) {
    const value = constants.get(term.trim()) ?? Number(term);
    result = operator === '*' ? result * value : Math.floor(result / value);
  }
  return result;
}

function unroll(header: string, body: string, constants: Map<string, number>): string {
  const [name, count = ''] = header.split(' in ');
  const length = evaluate(count, constants);
  if (!Number.isInteger(length)) throw new Error(`a shader cannot unroll ${header}`);
  return Array.from({ length }, (_, i) => `{ const ${name} = ${i};\n${body}}\n`).join('');
}

/** The text of a shader with its directives carried out. */
export function preprocess(name: string, definitions: Definitions): string {
  const { flags, constants, included } = definitions;
  const source = shaders[name];
  if (source === undefined) throw new Error(`there is no shader ${name}`);
  if (included.has(name)) return '';
  included.add(name);
  /** For each open #if: whether its branch is the one taken, is before that, or is after it. */
  const branches: ('taken' | 'before' | 'after')[] = [];
  /** For each open #for: the rest of its line, and where in `text` its body starts. */
  const loops: [string, number][] = [];
  let text = '';
  for (const line of source.split('\n')) {
    const [, directive = '', rest = ''] = /^#(\w+) ?(.*)/.exec(line) ?? [];
    if (/if$|else/.test(directive)) {
      const state = directive === 'if' ? 'before' : branches.pop();
      const applies = directive === 'else' || holds(rest, flags);
      if (directive === 'endif') continue;
      branches.push(state !== 'before' ? 'after' : applies ? 'taken' : 'before');
    } else if (branches.some((state) => state !== 'taken')) {
      // The line is left out.
    } else if (directive === 'include') {
      text += preprocess(rest, definitions);
    } else if (directive === 'for') {
      loops.push([rest, text.length]);
    } else if (directive === 'endfor') {
      const [header, start] = loops.pop() as [string, number];
      text = text.slice(0, start) + unroll(header, text.slice(start), constants);
    } else {
      const [, constant, count = ''] = /^const (\w+) = (.*);$/.exec(line) ?? [];
      if (constant) constants.set(constant, evaluate(count, constants));
      text += `${line}\n`;
    }
  }
  return text;
}
