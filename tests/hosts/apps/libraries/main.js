import { report } from './probe.js';
import { embed, findSpeech, useModelsIn } from './tasks.js';

const bytesOf = async (url) => (await fetch(url)).arrayBuffer();

useModelsIn('/models/');
report(async () => ({
  embed: await embed(),
  findSpeech: await findSpeech(new Float32Array(await bytesOf('/samples')), await bytesOf('/vad')),
}));
