// Tries a device before 'auto' trusts it with a model: one small dispatch must give the right answer,
// and its round trip, from submission to readback, is timed.
import { now } from '../host.js';
import { Throttle } from './throttle.js';
import { MAP_READ, Usage } from './usage.js';

const INVOCATIONS = 64;
/** The first trips also wake the driver and the GPU, so it goes on for a few, or for this long. */
const [MOST_TRIPS, MOST_MILLISECONDS] = [8, 200];

/** Each invocation adds its neighbour's number, which takes a barrier and workgroup memory. */
const SHADER = `
@group(0) @binding(0) var<storage, read_write> sums: array<f32>;
var<workgroup> numbers: array<f32, ${INVOCATIONS}>;
@compute @workgroup_size(${INVOCATIONS})
fn main(@builtin(local_invocation_index) index: u32) {
  numbers[index] = f32(index);
  workgroupBarrier();
  sums[index] = numbers[index] + numbers[index ^ 1u];
}`;

/** Whether the device computes rightly, and can answer within so many milliseconds. */
export async function answersWithin(device: GPUDevice, milliseconds: number): Promise<boolean> {
  const module = device.createShaderModule({ code: SHADER });
  const pipeline = await device.createComputePipelineAsync({ layout: 'auto', compute: { module } });
  const size = 4 * INVOCATIONS;
  const buffer = device.createBuffer({ size, usage: Usage.Storage | Usage.CopySource });
  const staging = device.createBuffer({ size, usage: Usage.MapRead | Usage.CopyTarget });
  const entries = [{ binding: 0, resource: { buffer } }];
  const group = device.createBindGroup({ layout: pipeline.getBindGroupLayout(0), entries });
  const throttle = new Throttle(device);
  const deadline = now() + MOST_MILLISECONDS;
  try {
    for (let trip = 0; trip < 2 || (trip < MOST_TRIPS && now() < deadline); trip++) {
      const start = now();
      const encoder = device.createCommandEncoder();
      const pass = encoder.beginComputePass();
      pass.setPipeline(pipeline);
      pass.setBindGroup(0, group);
      pass.dispatchWorkgroups(1);
      pass.end();
      encoder.copyBufferToBuffer(buffer, 0, staging, 0, size);
      device.queue.submit([encoder.finish()]);
      await throttle.until(staging.mapAsync(MAP_READ));
      const sums = new Float32Array(staging.getMappedRange());
      if (sums.some((sum, index) => sum !== index + (index ^ 1))) return false;
      staging.unmap();
      if (now() - start <= milliseconds) return true;
    }
    return false;
  } finally {
    buffer.destroy();
    staging.destroy();
  }
}
