import assert from 'node:assert/strict';
import { generate } from 'linnet-onnx/generate';

/**
 * `generate` must give the tokens of `steps`, each `{ token, lead }`. It may differ where the best
 * logit led the next by less than `rounding`, and then goes on from the expected token.
 */
export async function assertFollows(t, model, prompt, options, steps, rounding) {
  const ids = [...prompt];
  const done = () => ids.length - prompt.length;
  while (done() < steps.length) {
    const before = done();
    for await (const token of generate(model, ids, {
      ...options,
      maxTokens: steps.length - done(),
    })) {
      const { token: wanted, lead } = steps[done()];
      assert.ok(token === wanted || lead < rounding, `token ${done()} is ${token}, not ${wanted}`);
      ids.push(wanted);
      if (token === wanted) continue;
      t.diagnostic(`token ${done()} was a close call`);
      break;
    }
    assert.ok(done() > before, 'no token came');
  }
}
