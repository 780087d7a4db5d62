// Times real models on Linnet and on onnxruntime-web.
import { readFileSync, writeFileSync } from 'node:fs';
import { cpus } from 'node:os';
import { join } from 'node:path';
import { parseArgs } from 'node:util';
import { agreementWith } from '../support/agreement.js';
import { outputsDistance } from '../support/compare.js';
import { feedsOf } from '../support/feeds.js';
import { gpuModels, largeGpuModels } from '../support/gpu-models.js';
import { largeModels, models, pathOf } from '../support/models.js';
import { root } from '../support/toolchain.js';
import { chart } from './chart.js';
import { decoders } from './decoders.js';
import { browserHosts, gpuHost, nodeHost } from './hosts.js';
import { limitFinder } from './limit.js';
import { median } from './measure.js';
import { heading, MEASURES, table } from './report.js';

const USAGE = `usage: [NODE_MAJOR=20] npm run bench -- [OPTION...] [REGEX]

  REGEX         only the models whose names match
  --large       the second set of models, from Hugging Face
  --kernels     single operators, as a share of the machine's peak, on one thread in Node
  --operators   every common operator alone, on one thread in Node
  --gpu         on WebGPU in Node: times on a real adapter, and only counts on a software one
  --language    language models' tokens a second, beside native onnxruntime, in Node
  --threads N   for both engines (1)
  --rounds N    processes for each engine and model, taken in turn (3)
  --time MS     timed runs in each process last at least this long (500)
  --revectorize in Node with V8's flag that joins vectors into 256-bit ones, for both engines
  --chromium    in pages of headless Chromium instead of Node processes
  --firefox     or of Firefox
  --webkit      or of WebKitGTK, which has Safari's engine
  --json FILE   also write the figures as JSON
  --svg FILE    also write a chart`;

const { values: flags, positionals } = parseArgs({
  allowPositionals: true,
  options: {
    kernels: { type: 'boolean' },
    operators: { type: 'boolean' },
    large: { type: 'boolean' },
    language: { type: 'boolean' },
    gpu: { type: 'boolean' },
    threads: { type: 'string', default: '1' },
    rounds: { type: 'string', default: '3' },
    time: { type: 'string', default: '500' },
    revectorize: { type: 'boolean' },
    chromium: { type: 'boolean' },
    firefox: { type: 'boolean' },
    webkit: { type: 'boolean' },
    json: { type: 'string' },
    svg: { type: 'string' },
    help: { type: 'boolean', short: 'h' },
  },
});
const [threads, rounds, milliseconds] = [flags.threads, flags.rounds, flags.time].map(Number);
const pattern = new RegExp(positionals[0] ?? '');
const [usual, large] = flags.gpu ? [gpuModels, largeGpuModels] : [models, largeModels];
const candidates = flags.language ? decoders : flags.large ? large : usual;
const chosen = candidates.filter(({ name }) => pattern.test(name));
const areCounts = [threads, rounds, milliseconds].every((n) => Number.isInteger(n) && n > 0);
const isOfParts = flags.kernels || flags.operators;
const [browser, secondBrowser] = Object.keys(browserHosts).filter((name) => flags[name]);
const clashes =
  secondBrowser ||
  (flags.revectorize && (browser || flags.gpu || flags.language || isOfParts)) ||
  (flags.gpu && (browser || isOfParts || flags.svg || threads > 1)) ||
  (flags.language && (flags.gpu || browser || isOfParts || flags.json || flags.svg));
if (flags.help || !areCounts || clashes || !(chosen.length || isOfParts)) {
  console.log(USAGE);
  process.exit(flags.help ? 0 : 2);
}

function medians(samples) {
  const measures = MEASURES.filter((measure) => samples[0][measure]);
  return Object.fromEntries(measures.map((key) => [key, median(samples.map((one) => one[key]))]));
}

async function compare(host, model, findLimit) {
  const { feed, decoder } = model;
  const job = { source: await pathOf(model), feed, decoder, threads, milliseconds };
  const samples = { linnet: [], peer: [] };
  for (let round = 0; round < (host.adapter?.isSoftware ? 1 : rounds); round++) {
    for (const engine of round % 2 ? ['peer', 'linnet'] : ['linnet', 'peer']) {
      samples[engine].push(await host.measure({ ...job, engine }));
    }
  }
  const distance = outputsDistance(samples.linnet[0].outputs, samples.peer[0].outputs);
  const agreement = await agreementWith(samples.peer[0].outputs, model, feed && feedsOf(model));
  return {
    name: model.name,
    tokens: model.tokens,
    linnet: medians(samples.linnet),
    peer: medians(samples.peer),
    limitMs: await findLimit?.(job),
    distance,
    agrees: agreement(samples.linnet[0].outputs).agrees,
  };
}

async function compareModels() {
  // The peak is that of the CPU, in Node without the flag.
  const findLimit = browser || flags.gpu || flags.revectorize ? undefined : await limitFinder();
  const inNode = () => nodeHost(flags.revectorize ? ['--experimental-wasm-revectorize'] : []);
  const host = await (flags.gpu ? gpuHost : (browserHosts[browser] ?? inNode))();
  const { devDependencies } = JSON.parse(readFileSync(join(root, 'package.json')));
  const peer = devDependencies['onnxruntime-web'];
  const machine = { host: host.name, cpu: cpus()[0].model.trim(), adapter: host.adapter };
  const results = { ...machine, threads, peer, rounds, rows: [] };
  try {
    for (const model of chosen) {
      console.error(`measuring ${model.name}`);
      results.rows.push(await compare(host, model, findLimit));
    }
  } finally {
    await host.close();
  }

  console.log(`Linnet beside onnxruntime-web ${peer}: ${heading(results)}\n\n${table(results)}`);
  if (flags.json) writeFileSync(flags.json, `${JSON.stringify(results, null, 2)}\n`);
  if (flags.svg) writeFileSync(flags.svg, chart(results));
  process.exitCode = results.rows.every((row) => row.agrees) ? 0 : 1;
}

if (flags.kernels) {
  const { kernelTable } = await import('./kernels.js');
  console.log(await kernelTable(pattern, rounds, milliseconds));
} else if (flags.operators) {
  const { operatorTable } = await import('./operators.js');
  console.log(await operatorTable(pattern, rounds, milliseconds));
} else if (flags.language) {
  const { languageRace } = await import('./language.js');
  const { peer, table: rates, agrees } = await languageRace(chosen, threads, rounds);
  const machine = { host: nodeHost().name, threads, cpu: cpus()[0].model.trim() };
  console.log(`Linnet beside native onnxruntime ${peer}: ${heading(machine)}\n\n${rates}`);
  process.exitCode = agrees ? 0 : 1;
} else {
  await compareModels();
}
