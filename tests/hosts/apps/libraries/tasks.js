// Ordinary uses of the libraries, which know nothing of Linnet.
import { env, pipeline } from '@huggingface/transformers';
import { NonRealTimeVAD } from '@ricky0123/vad-web';

export function useModelsIn(localModelPath) {
  const local = { allowLocalModels: true, allowRemoteModels: false, useBrowserCache: false };
  Object.assign(env, local, { localModelPath });
}

export async function embed(device) {
  const extract = await pipeline('feature-extraction', 'Xenova/all-MiniLM-L6-v2', {
    dtype: 'fp32',
    device,
  });
  const sentences = [
    'A linnet is a small finch.',
    'The train to Leeds is late again this morning.',
  ];
  return [...(await extract(sentences, { pooling: 'mean', normalize: true })).data];
}

export async function transcribe(samples, device) {
  const listen = await pipeline('automatic-speech-recognition', 'Xenova/whisper-tiny', {
    dtype: 'q8',
    device,
  });
  return (await listen(samples, { language: 'en' })).text;
}

export async function findSpeech(samples, model) {
  const vad = await NonRealTimeVAD.new({ modelFetcher: async () => model, redemptionMs: 200 });
  const segments = [];
  for await (const { start, end } of vad.run(samples, 16000)) segments.push([start, end]);
  return segments;
}
