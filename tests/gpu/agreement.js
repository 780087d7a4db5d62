import assert from 'node:assert/strict';
import { test } from 'node:test';
import { load } from 'linnet-onnx';
import { agreementWith } from '../support/agreement.js';
import { decode, keptBy } from '../support/decoding.js';
import '../support/gpu.js';
import { feedsOf, pathOf } from '../support/models.js';

async function outputsOn(device, model) {
  using loaded = await load(await pathOf(model), { device, threads: 1 });
  const run = (feeds) => loaded.run(feeds, { keep: keptBy(model) });
  return await (model.decoder ? decode(run, model, [5, 1, 1]) : run(feedsOf(model)));
}

export function testAgreement(model) {
  test(`${model.name} agrees with the CPU`, async (context) => {
    const feeds = model.feed && feedsOf(model);
    const compare = await agreementWith(await outputsOn('cpu', model), model, feeds);
    const { agrees, report } = compare(await outputsOn('gpu', model));
    context.diagnostic(report);
    assert.ok(agrees, report);
  });
}
