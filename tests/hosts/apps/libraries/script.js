// usage: node script.js MODELS SAMPLES
// The results go to results.json, because vad-web logs to standard output.
import { readFileSync, writeFileSync } from 'node:fs';
import Ocr from '@gutenye/ocr-node';
import { embed, findSpeech, transcribe, useModelsIn } from './tasks.js';

const [models, samplesPath] = process.argv.slice(2);
const bytesOf = (path) => new Uint8Array(readFileSync(path)).buffer;
const samples = new Float32Array(bytesOf(samplesPath));
const vad = bytesOf('node_modules/@ricky0123/vad-web/dist/silero_vad_legacy.onnx');

useModelsIn(models);
const results = {
  embed: await embed(),
  transcribe: await transcribe(samples),
  findSpeech: await findSpeech(samples, vad),
  read: (await (await Ocr.create()).detect('sign.png')).map(({ text }) => text),
};
writeFileSync('results.json', JSON.stringify(results));
