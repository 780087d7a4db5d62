// For Node, Deno and Bun, in a folder that holds the models.
import workerThreads from 'node:worker_threads';
import { load } from 'linnet-onnx';
import * as ort from 'linnet-onnx/ort';
import { load as loadInWorker } from 'linnet-onnx/worker';
import { speech, speechThroughOrt, threads } from './probe.js';

const result = {
  speech: [await speech(load, ''), await speech(loadInWorker, ''), await speechThroughOrt(ort, '')],
  threads: await threads(load, '', workerThreads),
};
console.log(JSON.stringify(result));
