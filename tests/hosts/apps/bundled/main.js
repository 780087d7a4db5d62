import { load } from 'linnet-onnx';
import * as ort from 'linnet-onnx/ort';
import { load as loadInWorker } from 'linnet-onnx/worker';
import { doubleOnGpu, report, speech, speechThroughOrt, threads } from './probe.js';

const models = new URLSearchParams(location.search).get('models');

report(async () => ({
  speech: [
    await speech(load, models),
    await speech(loadInWorker, models),
    await speechThroughOrt(ort, models),
  ],
  onGpu: [await doubleOnGpu(load, models), await doubleOnGpu(loadInWorker, models)],
  threads: await threads(load, models),
}));
