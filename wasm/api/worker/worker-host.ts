// The worker behind linnet-onnx/worker. It holds one model.

import { builtin } from '../host.js';
import { inspect, load } from '../load/load.js';
import { OPEN, type Opener } from '../load/source.js';
import type { LoadOptions, Model, Source } from '../types.js';
import { Channel, type PageSide, type RemoteOptions } from './channel.js';

const port = (builtin?.('node:worker_threads').parentPort ?? self) as unknown as MessagePort;
const runs = new Map<number, AbortController>();
let model: Model;

function pageSource(location: string | null): Source {
  const open: Opener[typeof OPEN] = async () => {
    const { size, path, url } = await page.call('open', location);
    return {
      size,
      place: url ? new URL(url) : path,
      async read(target, position) {
        const piece = await page.call('read', position, target.length);
        target.set(piece);
        return piece.length;
      },
    };
  };
  return { [OPEN]: open } as never;
}

function localOptions(options: RemoteOptions): LoadOptions {
  return {
    ...options,
    externalData: Object.fromEntries(options.externalData.map((key) => [key, pageSource(key)])),
    onProgress: (progress) => void page.call('progress', progress),
  };
}

const page: Channel<PageSide> = new Channel(port, {
  async load(options) {
    model = await load(pageSource(null), localOptions(options));
    return { inputs: model.inputs, outputs: model.outputs, metadata: model.metadata };
  },
  inspect: (options) => inspect(pageSource(null), localOptions(options)),
  async run(id, method, feeds, options) {
    const controller = new AbortController();
    runs.set(id, controller);
    try {
      return await model[method](feeds, { ...options, signal: controller.signal });
    } finally {
      runs.delete(id);
    }
  },
  abort: (id) => runs.get(id)?.abort(),
});

port.onmessage = ({ data }) => page.receive(data);
port.postMessage(0); // the script has loaded
