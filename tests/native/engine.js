// The native builds of the engine, behind a `load` like the API's. They take whole tensors as
// feeds. A sanitizer's report becomes an error with the code CRASHED.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { join } from 'node:path';
import { root } from '../support/toolchain.js';
import { counted, createReader, encodeValue, words } from './wire.js';

const [LOAD, RUN, EXHAUST, DISPOSE, USAGE] = [0, 1, 2, 3, 4];
const [KEEP_AND_RUN_AGAIN, FEED_KEPT] = [2 ** 30, 2 ** 30 + 1];
const CODES = 'OK INVALID_MODEL UNSUPPORTED INVALID_INPUT RUN_FAILED OUT_OF_MEMORY LIMIT'.split(
  ' ',
);

/** The ways in which CPUs multiply bytes, in the order of src/device/cpu/qgemm/kernels/byte_dot.h. */
export const DOT_KINDS = ['wide', 'unsigned', 'signed', 'saturating'];

export const sanitizerSettings = {
  // New memory is all ones, which as floats are NaN, so that reading it shows in the results.
  ASAN_OPTIONS: 'malloc_fill_byte=255:max_malloc_fill_size=16777216:allocator_may_return_null=1',
  UBSAN_OPTIONS: 'print_stacktrace=1',
  TSAN_OPTIONS: 'halt_on_error=1:atexit_sleep_ms=0',
};

const failure = (code, message) => Object.assign(new Error(message), { code });

function startProcess(threads, dot) {
  const program = join(root, 'build/native', threads ? 'serve-threads' : 'serve');
  const env = { ...process.env, ...sanitizerSettings };
  const child = spawn(program, [threads ?? 1, DOT_KINDS.indexOf(dot)], { env });
  const pipes = [child, child.stdout, child.stderr];
  const output = child.stdout[Symbol.asyncIterator]();
  const closed = once(child, 'close');
  let report = '';
  child.stderr.on('data', (text) => {
    report += text;
  });
  // A crash is reported once, by the request that it cuts short.
  child.stdin.on('error', () => {});

  async function request(command, ...parts) {
    for (const pipe of pipes) pipe.ref();
    child.stdin.write(Buffer.concat([words(command), counted(Buffer.concat(parts))]));
    const chunks = [];
    for (let size = 0; size < 8 || size < 8 + Buffer.concat(chunks, 8).readUInt32LE(4); ) {
      const { value, done } = await output.next();
      if (done) throw await closed.then((end) => failure('CRASHED', report || `ended: ${end}`));
      chunks.push(value);
      size += value.length;
    }
    // An idle engine keeps no test alive, and ends when its input does.
    for (const pipe of pipes) pipe.unref();
    const reply = Buffer.concat(chunks);
    if (reply[0]) throw failure(CODES[reply[0]], reply.subarray(8).toString());
    return reply.subarray(8);
  }
  return { request, isAlive: () => !child.stdout.readableEnded };
}

const idle = new Map();

/**
 * Runs under ASan and UBSan, or under ThreadSanitizer if `threads` is given. The device 'gpu' does
 * nothing, so its results have only their types and dims.
 */
export async function loadNatively(
  bytes,
  { optimize = true, threads, dot = 'saturating', device } = {},
) {
  const kind = `${threads} ${dot}`;
  const engine = idle.get(kind) ?? startProcess(threads, dot);
  idle.delete(kind);

  async function dispose() {
    if (!engine.isAlive()) return;
    await engine.request(DISPOSE);
    idle.set(kind, engine);
  }

  const description = await engine
    .request(LOAD, words(optimize), words(device === 'gpu'), bytes)
    .catch(async (error) => {
      await dispose();
      throw error;
    });
  const { inputs, outputs } = JSON.parse(description);

  function encodeFeed(input, feed) {
    if (feed?.run === undefined) return [words(input), encodeValue(feed)];
    const kept = feed.run * outputs.length + outputs.findIndex(({ name }) => name === feed.output);
    return [words(FEED_KEPT), words(input), words(kept)];
  }

  /** In an array of feeds, each run but the last keeps its outputs, and `{ run, output }` is one. */
  async function send(command, runs) {
    const parts = [runs]
      .flat()
      .flatMap((feeds, run) => [
        ...(run ? [words(KEEP_AND_RUN_AGAIN)] : []),
        ...inputs.flatMap(({ name }, index) =>
          Object.hasOwn(feeds, name) ? encodeFeed(index, feeds[name]) : [],
        ),
      ]);
    return createReader(await engine.request(command, words(outputs.length), ...parts));
  }
  const readOutputs = (reply) =>
    Object.fromEntries(outputs.map(({ name }) => [name, reply.value()]));

  return {
    run: async (feeds) => readOutputs(await send(RUN, feeds)),
    /** Fails each allocation of a load and a run in turn, and runs once more after each. */
    async exhaust(feeds) {
      const reply = await send(EXHAUST, feeds);
      const laterRuns = [];
      while (reply.left() > 4) laterRuns.push(readOutputs(reply));
      return { laterRuns, allocations: reply.word() };
    },
    /** Since the last call; the work is in thousands of basic blocks, and needs `threads`. */
    async usage() {
      const reply = createReader(await engine.request(USAGE));
      return { peakBytes: reply.word(), work: reply.word() };
    },
    /** Also checks that nothing leaked. */
    dispose,
  };
}
