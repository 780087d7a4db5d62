// The models that the GPU is raced on, described as in large-models.js.
import { join } from 'node:path';
import { exportedFolder } from './exporters.js';
import { languageModel } from './language-model.js';
import { checkedModels } from './large-models.js';
import { models } from './models.js';
import { randomLlama } from './random-llama.js';

const named = (name) => [...models, ...checkedModels].find((model) => model.name === name);

/** The model with these dims for all its feeds. */
export function resized(model, dims) {
  const feeds = Object.entries(model.feed).map(([name, feed]) => [name, { ...feed, dims }]);
  return { ...model, feed: Object.fromEntries(feeds) };
}

const randomNetwork = (name, dims) => ({
  name,
  create: async () => join(await exportedFolder('untrained.py', name, ...dims), 'model.onnx'),
  tolerance: 1e-3,
  feed: { x: { type: 'float32', dims, fill: 'uniform', min: -1, max: 1 } },
});

/** Those whose dispatches tests/gpu/models.test.js holds below the peer's. */
export const gpuModels = [
  ...['bge-small-fp32', 'blazeface-back', 'dddd-det', 'dddd-ocr-int8'].map(named),
  ...['ppocr-cls', 'ppocr-det', 'ppocr-rec'].map(named),
  randomLlama('llama-135m-4-bit', {
    layers: 30,
    width: 576,
    heads: 9,
    sharedHeads: 3,
    inner: 1536,
  }),
];

/** Common architectures, large enough to keep a GPU busy. */
export const largeGpuModels = [
  randomNetwork('mobilenet-v2', [1, 3, 224, 224]),
  named('resnet-50'),
  randomNetwork('convnext-tiny', [1, 3, 224, 224]),
  named('vit'),
  named('minilm-float32'),
  { ...resized(named('minilm-float32'), [32, 128]), name: 'minilm-batch-of-32' },
  randomNetwork('whisper-base-encoder', [1, 80, 3000]),
  {
    name: 'smollm2-135m-4-bit',
    create: () => languageModel.path(0),
    decoder: { caches: languageModel.caches, emptyDims: languageModel.cacheDims(0) },
    tokens: 1,
    tolerance: 1e-4,
  },
  randomLlama('llama-360m-4-bit', {
    layers: 32,
    width: 960,
    heads: 15,
    sharedHeads: 5,
    inner: 2560,
  }),
];
