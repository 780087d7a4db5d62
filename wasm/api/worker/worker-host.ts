// The worker behind linnet-onnx/worker. It holds one model.

import { installDawn } from '../gpu/dawn.js';
import { builtin, isNode } from '../host.js';
import type { Files } from '../load/files.js';
import { inspectFiles, loadFiles } from '../load/load.js';
import { isKept, type Kept, mapTensors } from '../run/kept.js';
import { LoadedModel } from '../run/model.js';
import type { KeptTensor, LoadOptions, Model, Operator } from '../types.js';
import { Channel, type KeptName, type PageSide, type RemoteOptions } from './channel.js';

const port = (builtin?.('node:worker_threads').parentPort ?? self) as unknown as MessagePort;
const runs = new Map<number, AbortController>();
const kept = new Map<number, KeptTensor>();
let lastKeptId = 0;
let model: Model;

function nameIfKept(output: unknown): unknown {
  if (!isKept(output)) return output;
  kept.set(++lastKeptId, output);
  return { keptId: lastKeptId, type: output.type, dims: output.dims };
}

/** The page makes a buffer for each piece, though a download may fill little of it. */
const PIECE_SIZE = 512 * 1024;

const pageFiles: Files = {
  open: async (location) => ({
    ...(await page.call('open', location)),
    async read(target, position) {
      const piece = await page.call('read', position, Math.min(target.length, PIECE_SIZE));
      target.set(piece);
      return piece.length;
    },
  }),
};

function localOptions({ operatorKeys, ...options }: RemoteOptions): LoadOptions {
  const onPage =
    (key: string): Operator =>
    (...parameters) =>
      page.call('operate', key, ...parameters);
  return {
    ...options,
    operators: Object.fromEntries(operatorKeys.map((key) => [key, onPage(key)])),
    onProgress: (progress) => void page.call('progress', progress),
  };
}

const page: Channel<PageSide> = new Channel(port, {
  async load(options) {
    try {
      if (isNode && options.device && options.device !== 'cpu') installDawn();
    } catch (error) {
      if (options.device === 'gpu') throw error;
    }
    model = await loadFiles(pageFiles, localOptions(options));
    const [, keeper] = LoadedModel.insideOf(model as LoadedModel);
    keeper.reclaimElsewhere = (method) => page.call('reclaim', method);
    return {
      inputs: model.inputs,
      outputs: model.outputs,
      metadata: model.metadata,
      device: model.device,
    };
  },
  inspect: (options) => inspectFiles(pageFiles, localOptions(options)),
  async run(id, method, feeds, options) {
    const controller = new AbortController();
    runs.set(id, controller);
    const views: Kept[] = [];
    try {
      const own = mapTensors(feeds, (feed: KeptName | null) => {
        const tensor = kept.get(feed?.keptId ?? 0) as Kept | undefined;
        if (!tensor || !feed?.crop) return tensor ?? feed;
        views.push(tensor.view(feed.crop));
        return views.at(-1);
      });
      const outputs = await model[method](own, { ...options, signal: controller.signal });
      return mapTensors(outputs, nameIfKept);
    } finally {
      for (const view of views) view.dispose();
      runs.delete(id);
    }
  },
  abort: (id) => runs.get(id)?.abort(),
  readKept: (id) => (kept.get(id) as KeptTensor).read(),
  disposeKept(ids) {
    for (const id of ids) {
      kept.get(id)?.dispose();
      kept.delete(id);
    }
  },
});

port.onmessage = ({ data }) => page.receive(data);
port.postMessage(0); // the script has loaded
