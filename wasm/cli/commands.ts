// The commands of the `linnet` program: inspect, run, bench and tailor. Each uses the public API
// and returns a report in two forms, as data for --json and as lines of text, for main.ts to print.
import { fail, LinnetError, messageOf } from '../api/error.js';
import { installDawn } from '../api/gpu/dawn.js';
import { inspect, load } from '../api/load/load.js';
import type {
  Device,
  Feeds,
  Model,
  NodeProfile,
  OperatorUse,
  Value,
  ValueInfo,
} from '../api/types.js';
import { addGeneratedFeeds } from './bench-feeds.js';
import { readFeeds, saveOutputs } from './files.js';
import { type Flags, UsageError, wholeNumber } from './options.js';
import { buildTailored } from './tailor.js';
import { section, showBytes, showDims, showTime, showValue } from './text.js';

/** What a command found, for --json and for people. */
interface Report {
  data: unknown;
  lines: string[];
  failed?: boolean;
}

interface Command {
  flags: string[];
  execute(source: string, feeds: string[], flags: Flags): Promise<Report>;
}

const BENCH_MILLISECONDS = 2000;
const SLOWEST_NODES = 10;

async function inspectModel(source: string, extra: string[], { wasm }: Flags): Promise<Report> {
  if (extra.length) throw new UsageError('inspect takes one model');
  let fileBytes = 0;
  const found = await inspect(source, { wasm, onProgress: ({ loaded }) => (fileBytes = loaded) });
  const { producerName, producerVersion } = found.metadata;
  const opsets = Object.entries(found.opsets).map((entry) => entry.join(' '));
  const valueRow = ({ name, type, dims }: ValueInfo) => [name, type ?? '?', showDims(dims)];
  const operatorRow = (use: OperatorUse) => [use.name, use.domain, String(use.count)];
  const refusedRow = (use: OperatorUse) => operatorRow(use).concat(use.reason ?? []);
  const commonestFirst = found.operators.toSorted((a, b) => b.count - a.count);
  const lines = [
    ...section(source, [
      ['producer', `${producerName} ${producerVersion}`],
      ['opsets', opsets.join(', ')],
      ['file', showBytes(fileBytes)],
      ['weights', showBytes(found.weightBytes)],
    ]).slice(1),
    ...section(
      'External data',
      found.externalData.map((location) => [location]),
    ),
    ...section('Inputs', found.inputs.map(valueRow)),
    ...section('Outputs', found.outputs.map(valueRow)),
    ...section('Operators', commonestFirst.map(operatorRow)),
    ...section('Unsupported', found.unsupported.map(refusedRow)),
    ...section('Refused', found.refusal && !found.unsupported.length ? [[found.refusal]] : []),
  ];
  return { data: { ...found, fileBytes }, lines, failed: found.refusal !== null };
}

function deviceOf({ device = 'cpu' }: Flags): Device | 'auto' {
  if (device === 'cpu') return device;
  if (device !== 'gpu' && device !== 'auto') {
    throw new UsageError(`--device expected cpu, gpu or auto, but got "${device}"`);
  }
  try {
    installDawn();
  } catch (error) {
    if (device === 'gpu') throw error;
    console.error(`linnet: ${messageOf(error)}`);
  }
  return device;
}

function open(source: string, flags: Flags): Promise<Model> {
  const threads =
    flags.threads === undefined ? undefined : wholeNumber(flags.threads, 'threads', 1);
  return load(source, {
    device: deviceOf(flags),
    threads,
    optimize: !flags['no-optimize'],
    wasm: flags.wasm,
  });
}

async function run(source: string, given: string[], flags: Flags): Promise<Report> {
  const model = await open(source, flags);
  const feeds = Object.fromEntries(await readFeeds(given, model.inputs));
  const outputs = await model.run<Record<string, Value>>(feeds, { outputs: flags.output });
  if (flags.save !== undefined) {
    const paths = await saveOutputs(outputs, flags.save);
    return { data: paths, lines: [...paths].map((entry) => entry.join(': ')) };
  }
  const lines = Object.entries(outputs).map(([name, value]) => `${name}: ${showValue(value)}`);
  return { data: outputs, lines };
}

/** Times runs until `isEnough`, and gives their milliseconds in rising order. */
async function timeRuns(
  model: Model,
  feeds: Feeds,
  isEnough: (runs: number, spent: number) => boolean,
) {
  const times: number[] = [];
  const begin = performance.now();
  do {
    const start = performance.now();
    if (model.device === 'cpu') model.runSync(feeds);
    else await model.run(feeds);
    times.push(performance.now() - start);
  } while (!isEnough(times.length, performance.now() - begin));
  return times.sort((a, b) => a - b) as [number, ...number[]];
}

/** If it fails, the likeliest cause is a size that was guessed, so the error lists those. */
async function timeFirstRun(model: Model, feeds: Feeds, generatedRows: string[][]) {
  try {
    return (await timeRuns(model, feeds, () => true))[0];
  } catch (error) {
    if (!(error instanceof LinnetError) || !generatedRows.length) throw error;
    const guesses = generatedRows.map((row) => row.join(' ')).join(', ');
    const advice = 'set them with --dim, --shape or INPUT=VALUE';
    return fail(error.code, `${error.message}. These feeds were generated: ${guesses}; ${advice}`);
  }
}

async function bench(source: string, given: string[], flags: Flags): Promise<Report> {
  const wanted = flags.runs === undefined ? undefined : wholeNumber(flags.runs, 'runs', 1);
  const start = performance.now();
  const model = await open(source, flags);
  const loading = performance.now() - start;
  const values = await readFeeds(given, model.inputs);
  const generated = addGeneratedFeeds(values, model.inputs, flags);
  const generatedRows = [...generated].map(([name, dims]) => [name, showDims(dims)]);
  const feeds = Object.fromEntries(values);

  const first = await timeFirstRun(model, feeds, generatedRows);
  const times = await timeRuns(model, feeds, (runs, spent) =>
    wanted ? runs === wanted : spent > BENCH_MILLISECONDS,
  );
  const median = times[times.length >> 1] as number;
  const milliseconds = { load: loading, first, median, fastest: times[0] };
  const nodes = await model.profile(feeds);
  const total = nodes.reduce((sum, node) => sum + node.milliseconds, 0);
  const slowest = nodes.sort((a, b) => b.milliseconds - a.milliseconds).slice(0, SLOWEST_NODES);

  const timeRows = Object.entries(milliseconds).map(([name, time]) => [name, showTime(time)]);
  const nodeRow = (node: NodeProfile) => [
    showTime(node.milliseconds),
    `${Math.round((100 * node.milliseconds) / (total || 1))}%`,
    node.operator,
    model.device === node.device ? node.kernel : `${node.kernel} (CPU)`,
    showDims(node.outputs[0] ?? null),
    node.name,
  ];
  const lines = [
    ...section(
      `${source}, ${times.length} runs${model.device === 'gpu' ? ' on the GPU' : ''}`,
      timeRows,
    ).slice(1),
    ...section('Generated feeds', generatedRows),
    ...section('Slowest nodes', slowest.map(nodeRow)),
  ];
  return {
    data: { device: model.device, runs: times.length, milliseconds, generated, slowest },
    lines,
  };
}

async function tailor(first: string, others: string[], flags: Flags): Promise<Report> {
  const binaries = await buildTailored([first, ...others], flags.save ?? '.');
  const lines = binaries.map(
    ({ path, bytes, gzipped }) => `${path}: ${showBytes(bytes)}, ${showBytes(gzipped)} gzipped`,
  );
  return { data: binaries, lines };
}

const LOADING = ['device', 'threads', 'no-optimize', 'wasm'];

export const COMMANDS = new Map<string, Command>([
  ['inspect', { execute: inspectModel, flags: ['wasm'] }],
  ['run', { execute: run, flags: [...LOADING, 'output', 'save'] }],
  ['bench', { execute: bench, flags: [...LOADING, 'dim', 'shape', 'runs'] }],
  ['tailor', { execute: tailor, flags: ['save'] }],
]);
