import assert from 'node:assert/strict';
import { test } from 'node:test';
import { load } from 'linnet-onnx';
import { outputsDistance } from '../support/compare.js';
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
    const distance = outputsDistance(await outputsOn('gpu', model), await outputsOn('cpu', model));
    context.diagnostic(distance.toExponential(1));
    assert.ok(distance <= model.tolerance, `the distance is ${distance}`);
  });
}
