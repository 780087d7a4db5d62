import { load } from 'linnet-onnx';
import * as ort from 'linnet-onnx/ort';
import { load as loadInWorker } from 'linnet-onnx/worker';
import { report, speech, speechOnGpu, speechThroughOrt, threads } from './probe.js';

const models = new URLSearchParams(location.search).get('models');

report(async () => ({
  speech: [
    await speech(load, models),
    await speech(loadInWorker, models),
    await speechThroughOrt(ort, models),
  ],
  onGpu: [await speechOnGpu(load, models), await speechOnGpu(loadInWorker, models)],
  threads: await threads(load, models),
}));
