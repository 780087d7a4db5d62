// Runs the scenarios that the query names, and reports each one's result or error.
import { load } from '/linnet/index.js';
import { load as loadInWorker } from '/linnet/worker.js';
import { report, speech, speechThroughOrt, threads } from './probe.js';

const query = new URLSearchParams(location.search);

const firstMessage = (port) =>
  new Promise((resolve, reject) => {
    port.onmessage = ({ data }) => resolve(data);
    port.onerror = ({ message }) => reject(new Error(message));
  });

const scenarios = {
  page: () => speech(load),
  threads: () => threads(load),
  workerEntry: () => speech(loadInWorker),
  scriptTag: () => speechThroughOrt(globalThis.ort),
  moduleWorker: () => firstMessage(new Worker('worker.js', { type: 'module' })),

  async serviceWorker() {
    await navigator.serviceWorker.register('service-worker.js', { type: 'module' });
    (await navigator.serviceWorker.ready).active.postMessage('go');
    return firstMessage(navigator.serviceWorker);
  },

  async audioWorklet() {
    const context = new OfflineAudioContext(1, 256, 16000);
    await context.audioWorklet.addModule('worklet.js');
    const files = ['/linnet/linnet-simd.wasm', '/silero.onnx'];
    const [wasm, model] = await Promise.all(files.map(async (url) => (await fetch(url)).bytes()));
    const node = new AudioWorkletNode(context, 'speech', { processorOptions: { wasm, model } });
    node.connect(context.destination);
    const loaded = await firstMessage(node.port);
    if (loaded !== true) return loaded;
    context.startRendering();
    return firstMessage(node.port);
  },

  /** A timer can stop an endless run only if the page goes on turning. */
  async responsive() {
    const reasons = [];
    for (const open of [load, loadInWorker]) {
      const model = await open('/doubling.onnx');
      const run = model.run({ trips: 2n ** 62n, x: [1] }, { signal: AbortSignal.timeout(200) });
      reasons.push(await run.catch(({ name }) => name));
      reasons.push((await model.run({ trips: 3, x: [1] })).y.data[0]);
      model.dispose();
    }
    return reasons;
  },

  /** Counts the workers that are started while models come and go, then kills them and runs on. */
  async pool() {
    const started = [];
    globalThis.Worker = class extends Worker {
      constructor(...parameters) {
        super(...parameters);
        started.push(this);
      }
    };
    const open = () => load('/reversal.onnx', { threads: 2 });
    const model = await open();
    const [, side] = model.inputs[0].dims;
    const x = Float32Array.from({ length: side * side }, (_, i) => i % side);
    async function runFor(milliseconds, running) {
      for (const end = Date.now() + milliseconds; Date.now() < end; ) {
        const { y } = await running.run({ x });
        if (y.data.some((value, i) => value !== side - 1 - x[i]))
          throw new Error('a wrong product');
      }
    }
    for (let i = 0; i < 10; i++) {
      const passing = await open();
      await runFor(30, passing);
      passing.dispose();
    }
    await new Promise((resolve) => setTimeout(resolve, 3000));
    await runFor(300, model);
    const afterDisposals = started.length;
    for (const worker of started) worker.terminate();
    await runFor(4000, model);
    return afterDisposals;
  },

  async secondOrigin() {
    const [main, worker] = await Promise.all(
      ['index', 'worker'].map((name) => import(`${query.get('cdn')}/${name}.js`)),
    );
    return [await speech(main.load), await speech(worker.load), await threads(main.load)];
  },

  async tooManyModels() {
    const bytes = await (await fetch('/doubling.onnx')).bytes();
    const models = [];
    try {
      while (models.length < 5000) models.push(await load(bytes));
    } catch ({ code, message }) {
      for (const model of models) model.dispose();
      const { y } = (await load(bytes)).runSync({ trips: 1, x: [1] });
      return { code, message, afterwards: y.data[0] };
    }
  },
};

report(async () => {
  const results = {};
  for (const name of query.get('run').split(',')) {
    results[name] = await scenarios[name]().catch((error) => `${error}\n${error.stack}`);
  }
  return results;
});
