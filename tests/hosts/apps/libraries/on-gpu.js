// usage: node on-gpu.js MODELS SAMPLES, with a navigator.gpu. It prints the transcript.
import { readFileSync } from 'node:fs';
import { transcribe, useModelsIn } from './tasks.js';

const [models, samplesPath] = process.argv.slice(2);
const samples = new Float32Array(new Uint8Array(readFileSync(samplesPath)).buffer);

useModelsIn(models);
// The decoder has the cache. The encoder would take a software adapter minutes.
console.log(await transcribe(samples, { encoder_model: 'cpu', decoder_model_merged: 'webgpu' }));
