// The shaders' division of indices, at sizes whose tensors would be too slow to test.
import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { test } from 'node:test';
import '../support/gpu.js';

const source = new URL('../../src/device/gpu/shaders/divide.wgsl', import.meta.url);

test('divide is exact on both sides of each multiple, up to the largest index', async () => {
  const pairs = [];
  for (const divisor of [1, 2, 3, 7, 641, 4099, 2 ** 24 + 1, 2 ** 31 - 1]) {
    for (const size of [0, 1000, 2 ** 20, 2 ** 24, 2 ** 27, 2 ** 31 - 2]) {
      const multiple = size - (size % divisor);
      for (const step of [-1, 0, 1]) pairs.push([Math.max(multiple + step, 0), divisor]);
    }
  }
  const code = `${readFileSync(source, 'utf8')}
    @group(0) @binding(0) var<storage, read_write> pairs: array<Division>;
    @compute @workgroup_size(${pairs.length}) fn main(@builtin(local_invocation_index) i: u32) {
      pairs[i] = divide(pairs[i].quotient, pairs[i].remainder);
    }`;
  const device = await (await navigator.gpu.requestAdapter()).requestDevice();
  const compute = { module: device.createShaderModule({ code }) };
  const pipeline = device.createComputePipeline({ layout: 'auto', compute });
  const { STORAGE, COPY_SRC, COPY_DST, MAP_READ } = GPUBufferUsage;
  const size = 8 * pairs.length;
  const buffer = device.createBuffer({ size, usage: STORAGE | COPY_SRC | COPY_DST });
  const staging = device.createBuffer({ size, usage: MAP_READ | COPY_DST });
  device.queue.writeBuffer(buffer, 0, new Int32Array(pairs.flat()));

  const encoder = device.createCommandEncoder();
  const pass = encoder.beginComputePass();
  const entries = [{ binding: 0, resource: { buffer } }];
  pass.setPipeline(pipeline);
  pass.setBindGroup(0, device.createBindGroup({ layout: pipeline.getBindGroupLayout(0), entries }));
  pass.dispatchWorkgroups(1);
  pass.end();
  encoder.copyBufferToBuffer(buffer, 0, staging, 0, size);
  device.queue.submit([encoder.finish()]);
  await staging.mapAsync(GPUMapMode.READ);
  assert.deepEqual(
    [...new Int32Array(staging.getMappedRange())],
    pairs.flatMap(([a, b]) => [Math.floor(a / b), a % b]),
  );
  device.destroy();
});
