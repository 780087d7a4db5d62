import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { test } from 'node:test';
import { outputsDistance } from '../support/compare.js';
import { configurations, runModel, threaded } from '../support/differential.js';
import { feedsOf, modelPath, models } from '../support/models.js';
import { runPeer } from '../support/peer.js';
import { root } from '../support/toolchain.js';

for (const model of models) {
  test(`${model.name} agrees with onnxruntime-web`, async (context) => {
    const [path, feeds] = [await modelPath(model.name), feedsOf(model)];
    const expected = await runPeer(path, feeds, { graphOptimizationLevel: 'all' });
    for (const { name, options } of [...configurations, threaded]) {
      const distance = outputsDistance(await runModel(path, feeds, options), expected);
      context.diagnostic(`${name}: ${distance.toExponential(1)}`);
      assert.ok(distance <= model.tolerance, `${name}: the distance is ${distance}`);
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
