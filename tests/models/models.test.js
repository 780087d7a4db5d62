import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { test } from 'node:test';
import { agreementWith } from '../support/agreement.js';
import { configurations, runModel, threaded } from '../support/differential.js';
import { feedsOf, modelPath, models } from '../support/models.js';
import { runPeer } from '../support/peer.js';
import { decode, encode } from '../support/protobuf.js';
import { root } from '../support/toolchain.js';

/** The model with one scale of its weights a quarter too large. `place` is from 0 to 1 among them. */
function withWrongScale(path, place) {
  const model = decode('ModelProto', readFileSync(path));
  const scales = model.graph.initializer.filter(({ name }) => name.endsWith('_scale'));
  scales[Math.floor(place * scales.length)].floatData[0] *= 1.25;
  return encode('ModelProto', model);
}

for (const model of models) {
  test(`${model.name} agrees with onnxruntime-web`, async (context) => {
    const [path, feeds] = [await modelPath(model.name), feedsOf(model)];
    const expected = await runPeer(path, feeds, { graphOptimizationLevel: 'all' });
    const compare = await agreementWith(expected, model, feeds);
    for (const { name, options } of [...configurations, threaded]) {
      const { agrees, report } = compare(await runModel(path, feeds, options));
      context.diagnostic(`${name}: ${report}`);
      assert.ok(agrees, `${name}: ${report}`);
    }
    if (!model.errorRatio) return;
    for (const place of [0.25, 0.5, 0.99]) {
      const { agrees, report } = compare(await runModel(withWrongScale(path, place), feeds));
      assert.ok(!agrees, `a wrong scale at ${place} goes unnoticed: ${report}`);
    }
  });
}

test('the example finds the phrases of its speech sample', () => {
  const options = { cwd: root, encoding: 'utf8' };
  const printed = execFileSync(process.execPath, ['docs/examples/speech-segments.js'], options);
  const segments = [...printed.matchAll(/from (\S+) s to (\S+) s/g)];
  const hasSpeech = (time) => segments.some(([, start, end]) => +start <= time && time < +end);
  // "And so, my fellow Americans: ask not what your country can do for you, ask what..."
  for (const time of [1.5, 3.5, 6.5, 9.5]) assert.ok(hasSpeech(time), `${time} s\n${printed}`);
  for (const time of [0.1, 2.8, 4.9, 7.9]) assert.ok(!hasSpeech(time), `${time} s\n${printed}`);
});
