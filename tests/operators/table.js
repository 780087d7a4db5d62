// docs/operators.md, from the engine's operator table.
import { join } from 'node:path';
import { root } from '../support/toolchain.js';
import { TYPE_NAMES } from '../support/types.js';
import { rows } from './rows.js';

export const tablePath = join(root, 'docs/operators.md');

const matching = (pattern) => TYPE_NAMES.filter((name) => pattern.test(name));

const GROUPS = {
  tensors: TYPE_NAMES,
  floats: matching(/^b?float(16|32|64)$/),
  integers: matching(/^u?int(8|16|32|64)$/),
  minifloats: matching(/^float\de/),
  'packed integers': matching(/^u?int[24]$/),
  complex: matching(/^complex/),
};

function describeTypes(types) {
  const left = new Set(types);
  const names = [];
  for (const [name, members] of Object.entries(GROUPS)) {
    if (!members.every((type) => left.has(type))) continue;
    names.push(name);
    for (const type of members) left.delete(type);
  }
  return [...names, ...left].join(', ');
}

function describeOpsets(versions) {
  const spans = [];
  for (const { since, until } of versions.toSorted((a, b) => a.since - b.since)) {
    if (spans.at(-1)?.[1] >= since - 1) spans.at(-1)[1] = Math.max(spans.at(-1)[1], until);
    else spans.push([since, until]);
  }
  return spans.map((span) => [...new Set(span)].join('–')).join(', ');
}

const distinct = (items, key) => [...new Set(items.map((item) => item[key]))].sort();

function section(domain) {
  const own = rows.filter((row) => row.domain === domain);
  const lines = distinct(own, 'name').map((name) => {
    const versions = own.filter((row) => row.name === name);
    const types = describeTypes(versions.flatMap((row) => row.inputs[0] ?? []));
    const onGpu = versions.filter((row) => row.onGpu);
    const gpu = onGpu.length === versions.length ? 'Yes' : describeOpsets(onGpu);
    return `| ${name} | ${describeOpsets(versions)} | ${gpu} | ${types} |`;
  });
  return `## ${domain}

${lines.length} operator${lines.length > 1 ? 's' : ''}.

| Operator | Opsets | GPU | Types of the first input |
| --- | --- | --- | --- |
${lines.join('\n')}
`;
}

export const table = `# Operators

The operators that a model may use. \`npm run operators\` writes this page from the table in
\`src/ops\`. To check one model, use \`inspect\`, which names whatever in it is unsupported.
Constant, which the loader turns into a value, works in every version too. ImageDecoder is
[written in JavaScript](api.md#operators-in-javascript), and Gradient is refused.

The GPU column marks the operators, or those of their opsets, that run there with \`device: 'gpu'\`.
The others run on the CPU, as does a node with a type that shaders lack, such as float64 or string.

| Group | Element types |
| --- | --- |
| tensors | Every element type |
${Object.entries(GROUPS)
  .slice(1)
  .map(([name, members]) => `| ${name} | ${members.join(', ')} |`)
  .join('\n')}

${distinct(rows, 'domain').map(section).join('\n')}`;
