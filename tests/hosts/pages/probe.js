// What every host is asked to do. It uses nothing that an AudioWorklet lacks, until it is called.

export const speechFeeds = {
  input: {
    type: 'float32',
    dims: [1, 576],
    data: Float32Array.from({ length: 576 }, (_, i) => Math.sin(i / 9) * Math.sin(i / 70)),
  },
  state: { type: 'float32', dims: [2, 1, 128], data: new Float32Array(256) },
  sr: { type: 'int64', dims: [], data: BigInt64Array.of(16000n) },
};

/** Runs the voice model through `load` of either entry. */
export async function speech(load, folder = '/') {
  const model = await load(`${folder}silero.onnx`);
  const { stateN } = await model.run(speechFeeds);
  model.dispose();
  return [...stateN.data];
}

export async function speechThroughOrt({ InferenceSession, Tensor }, folder = '/') {
  const session = await InferenceSession.create(`${folder}silero.onnx`);
  const feeds = Object.entries(speechFeeds).map(([name, { type, data, dims }]) => [
    name,
    new Tensor(type, data, dims),
  ]);
  return [...(await session.run(Object.fromEntries(feeds))).stateN.data];
}

/** A model of one shader, since a software adapter is slow to compile. */
export async function doubleOnGpu(load, folder = '/') {
  const model = await load(`${folder}doubling.onnx`, { device: 'gpu' });
  const feeds = { trips: 1, x: Float32Array.from({ length: 128 }, (_, i) => i) };
  const [{ y }, nodes] = [await model.run(feeds), await model.profile(feeds)];
  model.dispose();
  return { device: nodes.find(({ operator }) => operator === 'Add').device, last: y.data[127] };
}

/** Runs a large product on two threads, and says whether a worker joined in. */
export async function threads(load, folder = '/', scope = globalThis) {
  const { Worker } = scope;
  let joined = false;
  scope.Worker = class extends Worker {
    constructor(...parameters) {
      super(...parameters);
      (this.addEventListener ?? this.on).call(this, 'message', () => (joined = true));
    }
  };
  const model = await load(`${folder}reversal.onnx`, { threads: 2 });
  const [, side] = model.inputs[0].dims;
  const x = Float32Array.from({ length: side * side }, (_, i) => i % side);
  const deadline = Date.now() + (scope.crossOriginIsolated === false ? 0 : 10e3);
  for (let runsLeft = 20; runsLeft; ) {
    const { y } = await model.run({ x });
    if (y.data.some((value, i) => value !== side - 1 - x[i])) throw new Error('a wrong product');
    if (joined || Date.now() > deadline) runsLeft--;
    // A browser's workers must start without this.
    else if (scope !== globalThis) await new Promise((resolve) => setTimeout(resolve));
  }
  model.dispose();
  scope.Worker = Worker;
  return joined;
}

/** Sends the outcome of `work` to the test that opened this page. */
export async function report(work) {
  const outcome = await work().then(
    (result) => ({ result }),
    (error) => ({ error: `${error}\n${error?.stack}` }),
  );
  const inbox = new URLSearchParams(location.search).get('inbox');
  await fetch(inbox, { method: 'POST', body: JSON.stringify(outcome) });
}
