// SmolLM2-135M-Instruct, by Hugging Face (Apache-2.0), with its weights rounded to 4 bits.
import { join } from 'node:path';
import { huggingFaceFile } from './download.js';
import { exportedFolder } from './exporters.js';

const CHECKSUMS = {
  'config.json': '8eb740e8bbe4cff95ea7b4588d17a2432deb16e8075bc5828ff7ba9be94d982a',
  'model.safetensors': '5af571cbf074e6d21a03528d2330792e532ca608f24ac70a143f6b369968ab8c',
  'tokenizer.json': '9ca9acddb6525a194ec8ac7a87f24fbba7232a9a15ffa1af0c1224fcd888e47c',
};

const file = (name) =>
  huggingFaceFile('HuggingFaceTB/SmolLM2-135M-Instruct', name, CHECKSUMS[name]);

export const languageModel = {
  file,

  /** Accuracy level 4 lets a runtime round activations to 8 bits, and level 0 does not. */
  async path(level) {
    const sources = [await file('config.json'), await file('model.safetensors')];
    return join(await exportedFolder('llama.py', ...sources, String(level)), 'model.onnx');
  },

  caches: Array.from({ length: 30 }, (_, layer) => [`${layer}.key`, `${layer}.value`]).flat(),
  cacheDims: (length) => [1, 3, length, 64],
};
