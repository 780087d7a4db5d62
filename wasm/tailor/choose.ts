// usage: node build/tailor/choose.mjs MODEL...
// Loads the models into the probe that lies beside it, and writes there what tailor.mk needs to link
// only what they use.
import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { messageOf } from '../api/error.js';
import { OPERATORS } from '../api/generate/nodes.js';
import { SourceFiles } from '../api/load/files.js';
import { open } from '../api/load/load.js';

const beside = (name: string) => new URL(name, import.meta.url);
const passes = readFileSync(beside('passes'), 'utf8').trim().split(' ');
const models = process.argv.slice(2);

async function usesOf(model: string): Promise<string[]> {
  try {
    const [engine, { inputs, outputs }] = await open(
      new SourceFiles(model, {}),
      { wasm: beside('probe.wasm'), threads: 1 },
      false,
    );
    const notes = (engine.exports as unknown as { uses(): number }).uses();
    // A decoder, or the embedding model of one that comes in parts.
    const generates =
      inputs.some(({ name }) => /input_ids|inputs_embeds/.test(name)) &&
      outputs.some(({ name }) => /logits|embeds/.test(name));
    return [
      ...(notes ? engine.text(notes).split('\n') : []),
      ...(generates ? OPERATORS.map((name) => `operator ${name}`) : []),
    ];
  } catch (error) {
    console.error(`${model}: ${messageOf(error)}`);
    return process.exit(1);
  }
}

/** Leaves a file that is current untouched, so that make has nothing to redo. */
function update(name: string, lines: string[]): void {
  const [path, text] = [beside(name), `${lines.join('\n')}\n`];
  if (!existsSync(path) || readFileSync(path, 'utf8') !== text) writeFileSync(path, text);
}

const uses = new Set<string>();
for (const model of models) for (const use of await usesOf(model)) uses.add(use);
const named = (kind: string) =>
  [...uses].flatMap((use) => (use.startsWith(`${kind} `) ? use.slice(kind.length + 1) : [])).sort();
const operators = named('operator');
const idle = passes.filter((pass) => !uses.has(`pass ${pass}`));

update(
  'chosen.h',
  operators.map((name) => `#define LN_CHOSEN_${name} ,`),
);
update('idle.c', [
  '#include "passes/passes.h"',
  ...idle.map((pass) => `bool __wrap_${pass}(ln_graph *graph) { return true; }`),
]);
update(
  'idle.flags',
  idle.map((name) => `-Wl,--wrap=${name}`),
);
console.log(`operators: ${operators.join(' ')}`);
console.log(`passes: ${passes.length - idle.length} of ${passes.length}`);
