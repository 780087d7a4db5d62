import { report } from './probe.js';
import { embed, findSpeech, useModelsIn } from './tasks.js';

const bytesOf = async (url) => (await fetch(url)).arrayBuffer();

useModelsIn('/models/');

async function onCpu(samples) {
  return { embed: await embed(), findSpeech: await findSpeech(samples, await bytesOf('/vad')) };
}

async function onGpu() {
  const { prototype } = GPUComputePassEncoder;
  const dispatch = prototype.dispatchWorkgroups;
  let dispatches = 0;
  prototype.dispatchWorkgroups = function (...counts) {
    dispatches++;
    dispatch.apply(this, counts);
  };
  return { embed: await embed('webgpu'), dispatches };
}

const work = new URLSearchParams(location.search).has('gpu') ? onGpu : onCpu;
report(async () => work(new Float32Array(await bytesOf('/samples'))));
