// Transformers' architectures, small and untrained, as each of PyTorch's exporters spells them.
import assert from 'node:assert/strict';
import { readdirSync, readFileSync } from 'node:fs';
import { basename, join } from 'node:path';
import { test } from 'node:test';
import { outputsDistance } from '../support/compare.js';
import { configurations, runModel } from '../support/differential.js';
import { exportedFolder } from '../support/exporters.js';
import { feedsOf } from '../support/feeds.js';
import { runPeer } from '../support/peer.js';

for (const exporter of ['torchscript', 'dynamo']) {
  for (const attention of ['eager', 'sdpa']) {
    test(`exports by ${exporter}, with ${attention} attention`, async (context) => {
      const folder = await exportedFolder('architectures.py', exporter, attention);
      const descriptions = readdirSync(folder).filter((file) => file.endsWith('.json'));
      assert.ok(descriptions.length >= 10);
      for (const file of descriptions) {
        const name = basename(file, '.json');
        await context.test(`${name} agrees with onnxruntime-web`, async () => {
          const path = join(folder, `${name}.onnx`);
          const feeds = feedsOf(JSON.parse(readFileSync(join(folder, file))));
          const expected = await runPeer(path, feeds);
          for (const { name: configuration, options } of configurations) {
            const distance = outputsDistance(await runModel(path, feeds, options), expected);
            assert.ok(distance <= 1e-4, `${configuration}: the distance is ${distance}`);
          }
        });
      }
    });
  }
}
