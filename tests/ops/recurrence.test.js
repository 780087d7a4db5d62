// LinearAttention and CausalConvWithState. The peer has them in com.microsoft only.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { differential, oneNode, run } from '../support/differential.js';
import { tensor } from '../support/onnx.js';
import { withStridedFeeds } from '../support/strided.js';

differential('LinearAttention', 50, (random) => {
  const [batch, length, keyHeads, group] = random.dims(4, 1, 3);
  // The kernel takes strips of 32 columns.
  const [depth, width] = [random.int(2, 11), random.pick([random.int(2, 11), 32, 64, 77])];
  const rule = random.pick(['linear', 'gated', 'delta', 'gated_delta']);
  const tokens = (size, range) => random.tensor('float32', [batch, length, size], range);
  const inputs = [
    ...[group * depth, depth, width].map((size) => tokens(keyHeads * size)),
    random.bool() ? random.tensor('float32', [batch, keyHeads, depth, width]) : null,
    rule.includes('gated') ? tokens(keyHeads * random.pick([1, depth]), { max: 0 }) : null,
    rule.includes('delta') ? tokens(random.pick([1, keyHeads]), { min: 0 }) : null,
  ];
  const attributes = {
    q_num_heads: keyHeads * group,
    kv_num_heads: keyHeads,
    update_rule: rule,
    scale: random.pick([undefined, 0.5]),
  };
  return oneNode('com.microsoft.LinearAttention', inputs, attributes, { outputs: 2 });
});

differential('LinearAttention with fewer query or key heads than value heads', 20, (random) => {
  const [batch, length, depth, width] = random.dims(4, 2, 5);
  const [heads, queryHeads, keyHeads] = [6, random.pick([1, 2, 3, 12]), random.pick([1, 2, 3, 6])];
  const tokens = (size, range) => random.tensor('float32', [batch, length, size], range);
  const inputs = [
    ...[tokens(queryHeads * depth), tokens(keyHeads * depth), tokens(heads * width)],
    random.tensor('float32', [batch, heads, depth, width]),
    ...[tokens(heads * random.pick([1, depth]), { max: 0 }), tokens(heads, { min: 0 })],
  ];
  const attributes = { q_num_heads: queryHeads, kv_num_heads: heads };
  return oneNode('com.microsoft.LinearAttention', inputs, attributes, { outputs: 2 });
});

differential('CausalConvWithState with channels last, and dilation', 20, (random) => {
  const [batch, taps, dilation] = random.dims(3, 1, 3);
  const channelDims = random.dims(random.int(1, 2));
  const channels = channelDims.reduce((a, b) => a * b);
  const floats = (...dims) => random.tensor('float32', dims);
  const inputs = [
    floats(batch, random.int(1, 9), ...channelDims),
    ...[floats(channels, 1, taps), floats(channels)],
    random.bool() ? floats(batch, (taps - 1) * dilation, ...channelDims) : null,
  ];
  const attributes = { channels_last: 1, dilation, activation: random.pick(['none', 'silu']) };
  const testCase = oneNode('com.microsoft.CausalConvWithState', inputs, attributes, { outputs: 2 });
  return withStridedFeeds(random, testCase);
});

test('CausalConvWithState refuses by name what onnxruntime has only on CUDA', async () => {
  const x = tensor('float32', [1, 1, 2], [1, 2]);
  const names = 'state_channels_last state_window state_length state_update_capacity';
  for (const name of [...names.split(' '), 'input_channels', 'input_channel_offset']) {
    await assert.rejects(run(oneNode('com.microsoft.CausalConvWithState', [x, x], { [name]: 1 })), {
      code: 'UNSUPPORTED',
      message: new RegExp(`${name} = 1`),
    });
  }
});

differential('CausalConvWithState', 40, (random) => {
  const [[batch, taps], channels] = [random.dims(2, 1, 4), random.pick([1, 2, 3, 4, 13, 24])];
  const floats = (...dims) => random.tensor('float32', dims);
  const inputs = [
    floats(batch, channels, random.int(1, 30)),
    floats(channels, 1, taps),
    random.bool() ? floats(channels) : null,
    random.bool() ? floats(batch, channels, taps - 1) : null,
  ];
  const attributes = { activation: random.pick([undefined, 'none', 'silu', 'swish']) };
  const testCase = oneNode('com.microsoft.CausalConvWithState', inputs, attributes, { outputs: 2 });
  return withStridedFeeds(random, testCase);
});

test('LinearAttention refuses gates that do not match its rule', async () => {
  const x = tensor('float32', [1, 1, 2], [1, 2]);
  const attempt = (inputs, rule) => {
    const attributes = { q_num_heads: 1, kv_num_heads: 1, update_rule: rule };
    return run(oneNode('LinearAttention', inputs, attributes, { opset: 27 }));
  };
  await assert.rejects(attempt([x, x, x], 'gated'), /update_rule needs decay/);
  await assert.rejects(attempt([x, x, x, null, x], 'linear'), /update_rule takes no decay/);
});
