// Published CNNs, quantised by onnxruntime's own tool, against onnxruntime-web.
import assert from 'node:assert/strict';
import { join } from 'node:path';
import { test } from 'node:test';
import { load } from 'linnet-onnx';
import { exportedFolder } from '../support/exporters.js';
import { feedsOf, modelNamed, modelPath } from '../support/models.js';
import { assertNearPeer } from './statically-quantized.js';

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
      await assertNearPeer(context, path, await modelPath(name), feeds, form);

      const model = await load(path);
      context.after(() => model.dispose());
      const operators = (await model.profile(feeds)).map(({ operator }) => operator);
      assert.ok(operators.includes('QLinearConv') && !operators.includes('Conv'));
    });
  }
}
