import { report } from './probe.js';
import { embed, findSpeech, transcribe, useModelsIn } from './tasks.js';

const bytesOf = async (url) => (await fetch(url)).arrayBuffer();

useModelsIn('/models/');

async function onCpu(samples) {
  return { embed: await embed(), findSpeech: await findSpeech(samples, await bytesOf('/vad')) };
}

async function onGpu(samples) {
  const { prototype } = GPUComputePassEncoder;
  const dispatch = prototype.dispatchWorkgroups;
  let dispatches = 0;
  prototype.dispatchWorkgroups = function (...counts) {
    dispatches++;
    dispatch.apply(this, counts);
  };
  const embedded = await embed('webgpu');
  const toEmbed = dispatches;
  // The decoder has the cache. The encoder would take a software adapter minutes.
  const text = await transcribe(samples, { encoder_model: 'wasm', decoder_model_merged: 'webgpu' });
  return { embed: embedded, transcribe: text, dispatches: [toEmbed, dispatches - toEmbed] };
}

const work = new URLSearchParams(location.search).has('gpu') ? onGpu : onCpu;
report(async () => work(new Float32Array(await bytesOf('/samples'))));
