// WebGPU's constants, which Node has only if the program has made them globals.

/** GPUBufferUsage. */
export enum Usage {
  MapRead = 1,
  CopySource = 4,
  CopyTarget = 8,
  Uniform = 64,
  Storage = 128,
  QueryResolve = 512,
}

export const MAP_READ = 1;

/** As `group_number` in shaders/place.wgsl expects. */
export const ROW_OF_WORKGROUPS = 32768;

export const roundUp = (value: number, step: number): number => Math.ceil(value / step) * step;
