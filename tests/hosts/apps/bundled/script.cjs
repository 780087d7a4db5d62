const { load } = require('linnet-onnx');
const ort = require('linnet-onnx/ort');
const { load: loadInWorker } = require('linnet-onnx/worker');

import('./probe.js').then(async ({ speech, speechThroughOrt, threads }) => {
  const result = {
    speech: await Promise.all([
      speech(load, ''),
      speech(loadInWorker, ''),
      speechThroughOrt(ort, ''),
    ]),
    threads: await threads(load, '', require('node:worker_threads')),
  };
  console.log(JSON.stringify(result));
});
