// Compiles each variant of a shader once for each device.
import { composeShader, type Field } from './shader.js';

export interface Pipeline {
  compute: GPUComputePipeline;
  layout: GPUBindGroupLayout;
}

/** Of each dispatch; LN_MOST_UNIFORMS words. */
export const UNIFORM_BYTES = 1024;

const COMPUTE_STAGE = 4;

async function compile(device: GPUDevice, label: string, fields: Field[]): Promise<Pipeline> {
  const { code, writes } = composeShader(label, fields);
  const buffers: GPUBufferBindingLayout[] = [
    { type: 'uniform', hasDynamicOffset: true },
    ...writes.map((written) => ({ type: written ? 'storage' : 'read-only-storage' }) as const),
  ];
  const layout = device.createBindGroupLayout({
    entries: buffers.map((buffer, binding) => ({ binding, visibility: COMPUTE_STAGE, buffer })),
  });
  const module = device.createShaderModule({ label, code });
  try {
    const compute = await device.createComputePipelineAsync({
      label,
      layout: device.createPipelineLayout({ bindGroupLayouts: [layout] }),
      compute: { module },
    });
    return { compute, layout };
  } catch (cause) {
    const { messages } = await module.getCompilationInfo();
    const fault = messages.find(({ type }) => type === 'error');
    const reason = fault
      ? `${fault.message}, in: ${code.split('\n')[fault.lineNum - 1]}`
      : (cause as Error).message;
    throw new Error(`its shader ${label} did not compile: ${reason}`, { cause });
  }
}

const byDevice = new WeakMap<GPUDevice, Map<string, Promise<Pipeline>>>();

export function pipelineFor(device: GPUDevice, shader: string, fields: Field[]): Promise<Pipeline> {
  const known = byDevice.get(device) ?? new Map<string, Promise<Pipeline>>();
  byDevice.set(device, known);
  const key = shader + JSON.stringify(fields);
  let pipeline = known.get(key);
  if (!pipeline) {
    pipeline = compile(device, shader, fields);
    known.set(key, pipeline);
    pipeline.catch(() => known.delete(key));
  }
  return pipeline;
}
