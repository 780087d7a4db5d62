// Published CNNs, quantised by onnxruntime's own tool, against onnxruntime-web.
import assert from 'node:assert/strict';
import { join } from 'node:path';
import { test } from 'node:test';
import { load } from 'linnet-onnx';
import { outputsDistance } from '../support/compare.js';
import { configurations, runModel, threaded } from '../support/differential.js';
import { exportedFolder } from '../support/exporters.js';
import { feedsOf, modelNamed, modelPath } from '../support/models.js';
import { runPeer } from '../support/peer.js';

async function quantized(name, form) {
  const [[input, samples]] = Object.entries(modelNamed(name).feed);
  const calibration = JSON.stringify({ name: input, ...samples });
  return join(
    await exportedFolder('quantize.py', await modelPath(name), calibration, form),
    'model.onnx',
  );
}

for (const name of ['ppocr-cls', 'blazeface-back', 'dddd-det']) {
  for (const form of ['QDQ', 'QOperator']) {
    test(`${name} in the ${form} form agrees with onnxruntime-web`, async (context) => {
      const [path, feeds] = [await quantized(name, form), feedsOf(modelNamed(name))];
      const expected = await runPeer(path, feeds);
      // The integer operators agree exactly. In a QDQ group the peer sums floats, so a value near a
      // tie may round the other way and move the layers after it, but by less than quantising did.
      const tolerance =
        form === 'QDQ' ? outputsDistance(expected, await runPeer(await modelPath(name), feeds)) : 0;
      for (const { name: configuration, options } of [...configurations, threaded]) {
        const distance = outputsDistance(await runModel(path, feeds, options), expected);
        context.diagnostic(
          `${configuration}: ${distance.toExponential(1)} of ${tolerance.toExponential(1)}`,
        );
        assert.ok(distance <= tolerance, `${configuration}: the distance is ${distance}`);
      }

      const model = await load(path);
      context.after(() => model.dispose());
      const operators = (await model.profile(feeds)).map(({ operator }) => operator);
      assert.ok(operators.includes('QLinearConv') && !operators.includes('Conv'));
    });
  }
}
