// Reads an ln_tape out of the engine's memory; see src/linnet.h.
import { BindingLayout, CommandLayout, DownloadLayout, FieldLayout, TapeLayout } from '../abi.js';
import type { Engine, Pointer } from '../engine.js';
import type { Field } from './shader.js';

export interface Command {
  /** The engine's node. */
  label: Pointer;
  workgroups: number;
  /** In the units of WorkLimit. */
  work: number;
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
  /** More commands follow, so the engine need not wait for these. */
  isPartial: boolean;
  /** Its download is no result, but says whether a shader has found a fault. */
  isOnlyReport: boolean;
}

/** Where the fields start in a Command's `words`, which begin with the shader. */
const FIELDS_AT = CommandLayout.WORDS - CommandLayout.Shader;

/** The structs of `size` words that lie one after another, each as a reader of its fields. */
function structsIn(words: Uint32Array, size: number): ((field: number) => number)[] {
  const reader = (_: unknown, index: number) => (field: number) =>
    words[index * size + field] as number;
  return Array.from({ length: words.length / size }, reader);
}

/** A copy, as the memory may grow while the tape waits for its pipelines. */
export function readTape(engine: Engine): Tape {
  const tape = engine.struct(engine.exports.tape());
  const list = (start: TapeLayout, length: number) =>
    engine.words.slice(tape(start) >>> 2, (tape(start) >>> 2) + length);
  const words = list(TapeLayout.Commands, tape(TapeLayout.CommandWords));
  const uniforms = list(TapeLayout.Uniforms, tape(TapeLayout.UniformWords));
  const wanted = list(TapeLayout.Downloads, tape(TapeLayout.DownloadCount) * DownloadLayout.WORDS);

  const commands: Command[] = [];
  for (let at = 0; at < words.length; ) {
    const command = (field: CommandLayout) => words[at + field] as number;
    const start = at + CommandLayout.Shader;
    const bindingsAt = FIELDS_AT + command(CommandLayout.FieldCount) * FieldLayout.WORDS;
    const end = start + bindingsAt + command(CommandLayout.BindingCount) * BindingLayout.WORDS;
    commands.push({
      label: command(CommandLayout.Label),
      workgroups: command(CommandLayout.Workgroups),
      work: command(CommandLayout.Work),
      uniformsAt: command(CommandLayout.Uniforms),
      words: words.subarray(start, end),
      bindingsAt,
    });
    at = end;
  }
  const downloads = structsIn(wanted, DownloadLayout.WORDS).map((download) => ({
    buffer: download(DownloadLayout.Buffer),
    offset: download(DownloadLayout.Offset),
    size: download(DownloadLayout.Bytes),
    target: download(DownloadLayout.Target),
  }));
  return {
    commands,
    uniforms,
    downloads,
    isPartial: !!tape(TapeLayout.IsPartial),
    isOnlyReport: !!tape(TapeLayout.IsOnlyReport),
  };
}

export function shaderOf(engine: Engine, { words, bindingsAt }: Command): [string, Field[]] {
  const fields = structsIn(words.subarray(FIELDS_AT, bindingsAt), FieldLayout.WORDS).map(
    (field) => ({
      kind: field(FieldLayout.Kind),
      name: field(FieldLayout.Name) ? engine.text(field(FieldLayout.Name)) : '',
      value: field(FieldLayout.Value),
    }),
  );
  return [engine.text(words[0] as number), fields];
}

export function bindingsOf(command: Command): [buffer: number, offset: number, size: number][] {
  return structsIn(command.words.subarray(command.bindingsAt), BindingLayout.WORDS).map(
    (binding) => [
      binding(BindingLayout.Buffer),
      binding(BindingLayout.Offset),
      binding(BindingLayout.Bytes),
    ],
  );
}
