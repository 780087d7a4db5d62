// Reads an ln_tape out of the engine's memory; see src/linnet.h.
import type { Engine, Pointer } from '../engine.js';
import type { Field } from './shader.js';

export interface Command {
  /** The engine's node. */
  label: Pointer;
  workgroups: number;
  uniformsAt: number;
  /** The shader, its fields and its bindings: all that a pipeline and a bind group depend on. */
  words: Uint32Array;
  bindingsAt: number;
}

export interface Download {
  buffer: number;
  offset: number;
  size: number;
  target: Pointer;
}

export interface Tape {
  commands: Command[];
  uniforms: Uint32Array<ArrayBuffer>;
  downloads: Download[];
}

/** Words of an ln_command before its shader, and of each field and binding. */
const [HEADER, ENTRY] = [5, 3];

/** A copy, as the memory may grow while the tape waits for its pipelines. */
export function readTape(engine: Engine): Tape {
  const header = engine.exports.tape() >>> 2;
  const part = (index: number, width = 1) => {
    const [start = 0, count = 0] = engine.words.subarray(header + 2 * index);
    return engine.words.slice(start >>> 2, (start >>> 2) + count * width);
  };
  const [words, uniforms, wanted] = [part(0), part(1), part(2, 4)];

  const commands: Command[] = [];
  for (let at = 0; at < words.length; ) {
    const word = (index: number) => words[at + index] as number;
    const bindingsAt = 1 + word(3) * ENTRY;
    const end = at + HEADER + bindingsAt + word(4) * ENTRY;
    commands.push({
      label: word(0),
      workgroups: word(1),
      uniformsAt: word(2),
      words: words.subarray(at + HEADER, end),
      bindingsAt,
    });
    at = end;
  }
  const downloads: Download[] = [];
  for (let at = 0; at < wanted.length; at += 4) {
    const [buffer = 0, offset = 0, size = 0, target = 0] = wanted.subarray(at);
    downloads.push({ buffer, offset, size, target });
  }
  return { commands, uniforms, downloads };
}

function entriesOf(words: Uint32Array): [number, number, number][] {
  return Array.from({ length: words.length / ENTRY }, (_, index) => {
    const [first = 0, second = 0, third = 0] = words.subarray(index * ENTRY);
    return [first, second, third];
  });
}

export function shaderOf(engine: Engine, { words, bindingsAt }: Command): [string, Field[]] {
  const fields = entriesOf(words.subarray(1, bindingsAt)).map(([kind, name, value]) => ({
    kind,
    name: name ? engine.text(name) : '',
    value,
  }));
  return [engine.text(words[0] as number), fields];
}

export function bindingsOf(command: Command): [buffer: number, offset: number, size: number][] {
  return entriesOf(command.words.subarray(command.bindingsAt));
}
