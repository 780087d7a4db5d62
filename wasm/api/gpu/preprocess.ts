// The directives that WGSL lacks: #if, #elif, #else, #endif and #include NAME. A condition is flags,
// each perhaps after a `!`, joined by `&&` and `||`.
import shaders from 'linnet:shaders';

function holds(condition: string, flags: Set<string>): boolean {
  const isMet = (term: string) => flags.has(term.replace('!', '').trim()) !== term.includes('!');
  return condition.split('||').some((terms) => terms.split('&&').every(isMet));
}

/** The lines of a shader that the flags leave, with those of the files that are not yet `included`. */
export function preprocess(name: string, flags: Set<string>, included = new Set<string>()): string {
  const source = shaders[name];
  if (source === undefined) throw new Error(`there is no shader ${name}`);
  if (included.has(name)) return '';
  included.add(name);
  /** For each open #if: whether its branch is the one taken, is before that, or is after it. */
  const branches: ('taken' | 'before' | 'after')[] = [];
  let text = '';
  for (const line of source.split('\n')) {
    const [, directive, rest = ''] = /^#(\w+) ?(.*)/.exec(line) ?? [];
    if (directive && directive !== 'include') {
      const state = directive === 'if' ? 'before' : branches.pop();
      const applies = directive === 'else' || holds(rest, flags);
      if (directive === 'endif') continue;
      branches.push(state !== 'before' ? 'after' : applies ? 'taken' : 'before');
    } else if (branches.every((state) => state === 'taken')) {
      text += directive ? preprocess(rest, flags, included) : `${line}\n`;
    }
  }
  return text;
}
