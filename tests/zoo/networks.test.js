// Published networks, and exports from PyTorch, against onnxruntime-web.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { agreementWith } from '../support/agreement.js';
import { configurations, runModel, threaded } from '../support/differential.js';
import { checkedModels } from '../support/large-models.js';
import { feedsOf, pathOf } from '../support/models.js';
import { runPeer } from '../support/peer.js';

for (const model of checkedModels) {
  test(`${model.name} agrees with onnxruntime-web`, async (context) => {
    const [path, feeds] = [await pathOf(model), feedsOf(model)];
    const expected = await runPeer(path, feeds);
    const compare = await agreementWith(expected, model, feeds);
    for (const { name, options } of [...configurations, threaded]) {
      const { agrees, report } = compare(await runModel(path, feeds, options));
      context.diagnostic(`${name}: ${report}`);
      assert.ok(agrees, `${name}: ${report}`);
    }
  });
}
