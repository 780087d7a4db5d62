// Moves elements between a model's buffers and a program's own.
import { MAP_READ, ROW_OF_WORKGROUPS, roundUp, Usage } from './usage.js';

/** Elements in a buffer. All but the count and the lengths is in bytes. */
export interface View {
  buffer: GPUBuffer;
  offset: number;
  bytes: number;
  /** Innermost first; the first axis is that of an element's own bytes. */
  axes: [length: number, step: number][];
}

const WORKGROUP_SIZE = 64;

const GATHER = `
struct View { offset: i32, bytes: i32, axes: array<vec2i> }
@group(0) @binding(0) var<storage> view: View;
@group(0) @binding(1) var<storage> source: array<u32>;
@group(0) @binding(2) var<storage, read_write> dense: array<u32>;

@compute @workgroup_size(${WORKGROUP_SIZE})
fn main(@builtin(global_invocation_id) id: vec3u) {
  let index = i32(id.y * ${ROW_OF_WORKGROUPS * WORKGROUP_SIZE} + id.x);
  if (index >= (view.bytes + 3) / 4) { return; }
  var word = 0u;
  for (var byte = 0; byte < min(4, view.bytes - 4 * index); byte++) {
    var rest = 4 * index + byte;
    var at = view.offset;
    for (var axis = 0u; axis < arrayLength(&view.axes); axis++) {
      at += rest % view.axes[axis].x * view.axes[axis].y;
      rest /= view.axes[axis].x;
    }
    word |= extractBits(source[at / 4], u32(at % 4 * 8), 8) << u32(byte * 8);
  }
  dense[index] = word;
}`;

const gathers = new WeakMap<GPUDevice, GPUComputePipeline>();

function isDense({ axes }: View): boolean {
  let bytes = 1;
  for (const [length, step] of axes) {
    if (length > 1 && step !== bytes) return false;
    bytes *= length;
  }
  return true;
}

function submit(device: GPUDevice, encode: (encoder: GPUCommandEncoder) => void): void {
  const encoder = device.createCommandEncoder();
  encode(encoder);
  device.queue.submit([encoder.finish()]);
}

/** Of a size that shaders can read in vectors. */
export function createBuffer(device: GPUDevice, bytes: number): GPUBuffer {
  const usage = Usage.Storage | Usage.CopySource | Usage.CopyTarget;
  return device.createBuffer({ size: roundUp(bytes || 1, 16), usage });
}

export function writeBytes(device: GPUDevice, target: GPUBuffer, data: ArrayBufferView): void {
  const words = new Uint8Array(roundUp(data.byteLength, 4));
  words.set(new Uint8Array(data.buffer, data.byteOffset, data.byteLength));
  device.queue.writeBuffer(target, 0, words);
}

/** Puts the elements at the start of `target` in row-major order, ahead of any later work. */
export function copyView(device: GPUDevice, view: View, target: GPUBuffer): void {
  const { buffer, offset, bytes, axes } = view;
  const mayCopy = buffer.usage & Usage.CopySource && target.usage & Usage.CopyTarget;
  if (mayCopy && offset % 4 === 0 && isDense(view)) {
    const size = roundUp(bytes, 4);
    submit(device, (encoder) => encoder.copyBufferToBuffer(buffer, offset, target, 0, size));
    return;
  }
  const pipeline =
    gathers.get(device) ??
    device.createComputePipeline({
      layout: 'auto',
      compute: { module: device.createShaderModule({ code: GATHER }) },
    });
  gathers.set(device, pipeline);
  const fields = Int32Array.of(offset, bytes, ...axes.flat());
  const usage = Usage.Storage | Usage.CopyTarget;
  const description = device.createBuffer({ size: fields.byteLength, usage });
  device.queue.writeBuffer(description, 0, fields);
  const entries = [description, buffer, target].map((bound, binding) => ({
    binding,
    resource: { buffer: bound },
  }));
  const workgroups = Math.ceil(bytes / 4 / WORKGROUP_SIZE);
  submit(device, (encoder) => {
    const pass = encoder.beginComputePass();
    pass.setPipeline(pipeline);
    pass.setBindGroup(
      0,
      device.createBindGroup({ layout: pipeline.getBindGroupLayout(0), entries }),
    );
    const rows = Math.ceil(workgroups / ROW_OF_WORKGROUPS);
    pass.dispatchWorkgroups(Math.min(workgroups, ROW_OF_WORKGROUPS), rows);
    pass.end();
  });
  description.destroy();
}

export async function readBytes(device: GPUDevice, source: GPUBuffer, bytes: number) {
  const size = roundUp(bytes, 4);
  const staging = device.createBuffer({ size, usage: Usage.MapRead | Usage.CopyTarget });
  try {
    device.pushErrorScope('validation');
    submit(device, (encoder) => encoder.copyBufferToBuffer(source, 0, staging, 0, size));
    const [refusal] = await Promise.all([device.popErrorScope(), staging.mapAsync(MAP_READ)]);
    if (refusal) throw new Error(refusal.message);
    return staging.getMappedRange().slice(0, bytes);
  } finally {
    staging.destroy();
  }
}
