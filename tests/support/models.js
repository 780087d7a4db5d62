// The ten real models of tests/models.json.
//
//     const model = await load(await modelPath('silero-vad-v5'));
//     await model.run(feedsOf(modelNamed('silero-vad-v5')));
import { readFileSync } from 'node:fs';
import { npmFile } from './download.js';

export { huggingFaceFile, npmFile } from './download.js';
export { feedsOf } from './feeds.js';

export const models = JSON.parse(readFileSync(new URL('../models.json', import.meta.url)));

export function modelNamed(name) {
  const model = models.find((candidate) => candidate.name === name);
  if (!model) throw new Error(`tests/models.json has no model ${name}`);
  return model;
}

/** The model's file in the cache, with its checksum checked. */
export function modelPath(name) {
  const model = modelNamed(name);
  return npmFile(model.package, model.path, model.sha256);
}
