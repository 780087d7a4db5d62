import assert from 'node:assert/strict';
import { errorRatio } from '../support/agreement.js';
import { outputsDistance } from '../support/compare.js';
import { configurations, runModel, threaded } from '../support/differential.js';
import { runPeer } from '../support/peer.js';

/**
 * The integer operators of the QOperator form agree with the peer exactly. In the QDQ form the peer
 * sums floats, so a value near a tie may round the other way and move the layers after it. Linnet
 * must then be about as near the `original` float model as the peer is.
 */
export async function assertNearPeer(context, path, original, feeds, form) {
  const [peer, exact] = [await runPeer(path, feeds), await runPeer(original, feeds)];
  for (const { name, options } of [...configurations, threaded]) {
    const outputs = await runModel(path, feeds, options);
    const ratio = errorRatio(outputs, peer, exact);
    context.diagnostic(`${name}: ${ratio.toFixed(2)} times as far from the float model`);
    assert.ok(ratio <= 1.2, `${name}: it is ${ratio} times as far from the float model`);
    if (form === 'QOperator') assert.equal(outputsDistance(outputs, peer), 0, name);
  }
}
