// Models beyond the ten, described as in samples/models.json. One comes from a Hugging Face
// `repository`, or from `create()`, which resolves to a path in the cache. One whose run yields
// `tokens` is also reported in tokens a second.
import { huggingFaceFile } from './download.js';
import { exportedClassifier, shrunk } from './exporters.js';
import { languageModel } from './language-model.js';

const filled = (type, dims, fill, rest) => ({ type, dims, fill, ...rest });
const listed = (type, dims, values) => filled(type, dims, 'list', { values });

const miniLm = {
  name: 'minilm-float32',
  repository: 'Xenova/all-MiniLM-L6-v2',
  path: 'onnx/model.onnx',
  sha256: '759c3cd2b7fe7e93933ad23c4c9181b7396442a2ed746ec7c1d46192c469c46e',
  tolerance: 1e-5,
  feed: {
    input_ids: filled('int64', [1, 128], 'tokens', { min: 1000, max: 30000 }),
    attention_mask: filled('int64', [1, 128], 'ones'),
    token_type_ids: filled('int64', [1, 128], 'zeros'),
  },
};

const miniLmInt8 = {
  ...miniLm,
  name: 'minilm-int8',
  path: 'onnx/model_quantized.onnx',
  sha256: 'afdb6f1a0e45b715d0bb9b11772f032c399babd23bfc31fed1c170afc848bdb1',
  errorRatio: 1.2,
};

const shrunkMiniLm = (form, tolerance) => ({
  name: `minilm-${form}`,
  create: async () =>
    shrunk(await huggingFaceFile(miniLm.repository, miniLm.path, miniLm.sha256), form),
  tolerance,
  feed: miniLm.feed,
});

const classifier = (name, repository, exporter, tolerance) => ({
  name,
  create: () => exportedClassifier(repository, exporter),
  tolerance,
  feed: { pixel_values: filled('float32', [1, 3, 224, 224], 'uniform', { min: -1, max: 1 }) },
});

const piper = {
  name: 'piper',
  repository: 'rhasspy/piper-voices',
  path: 'en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx',
  sha256: '6f52a751e2349abe7a76735eb09dc1875298c77ea2342ffd2fef79ff81b87f22',
  tolerance: 2e-4,
  feed: {
    input: filled('int64', [1, 48], 'tokens', { min: 14, max: 39 }),
    input_lengths: listed('int64', [1], [48]),
    // The first and the last scale the noise, which no two runtimes draw alike.
    scales: listed('float32', [3], [0, 1, 0]),
  },
};

const networks = [
  miniLm,
  miniLmInt8,
  shrunkMiniLm('4-bit', 1e-5),
  classifier('resnet-50', 'microsoft/resnet-50', 'dynamo', 5e-6),
  piper,
];

// One step of decoding, after 64 tokens.
const decoder = {
  name: 'smollm2-135m-4-bit',
  create: () => languageModel.path(0),
  tokens: 1,
  tolerance: 1e-4,
  feed: {
    input_ids: filled('int64', [1, 1], 'tokens', { min: 1000, max: 30000 }),
    attention_mask: filled('int64', [1, 65], 'ones'),
    ...Object.fromEntries(
      languageModel.caches.map((name) => [
        `past_key_values.${name}`,
        filled('float32', languageModel.cacheDims(64), 'uniform', { min: -1, max: 1 }),
      ]),
    ),
  },
};

/** The benchmark's second table. */
export const largeModels = [...networks, decoder];

/** What `npm run test:zoo` compares with the peer in one run each. */
export const checkedModels = [
  ...networks,
  shrunkMiniLm('float16', 0.001),
  classifier('resnet-50-torchscript', 'microsoft/resnet-50', 'torchscript', 5e-6),
  classifier('vit', 'google/vit-base-patch16-224', 'dynamo', 3e-5),
  classifier('vit-torchscript', 'google/vit-base-patch16-224', 'torchscript', 3e-5),
];
