// Chooses a model's device, and opens the GPU, whose code is downloaded only then. 'auto' takes the
// GPU if the host has a hardware adapter, and the model has matmuls or convolutions with enough
// weights to repay the fixed cost of a run there.
import type { Engine } from '../engine.js';
import { type ErrorCode, fail, failBy, LinnetError, messageOf } from '../error.js';
import type { LoadOptions } from '../types.js';
import type { Description } from './description.js';

/** Connects an engine to a GPU device that is already open. */
export type GpuOpener = (engine: Engine) => void;

// The CPU's time for a run is estimated from the size of the weights, since the sizes of the feeds are
// not known yet. A matmul is taken to use each weight for 50 tokens, and a convolution at 400 pixels,
// at 25 billion multiply-adds a second.
const BYTES_A_MILLISECOND = 2e6;
const BYTES_A_MILLISECOND_FOR_PICTURES = 250e3;
/** Below this, the GPU's dispatches and the time to compile its shaders would outweigh any gain. */
const LEAST_CPU_MILLISECONDS = 8;

function estimateCpuMilliseconds({ weightBytes, operators, inputs }: Description): number {
  const has = (kind: RegExp) => operators.some(({ name }) => kind.test(name));
  const takesPicture = inputs.some(
    ({ type, hasDefault }) => !hasDefault && (type?.dims?.length ?? 0) >= 4,
  );
  if (takesPicture && has(/Conv/)) return weightBytes / BYTES_A_MILLISECOND_FOR_PICTURES;
  return has(/Conv|MatMul|Gemm|Attention|Einsum|MoE/) ? weightBytes / BYTES_A_MILLISECOND : 0;
}

export async function findAdapter(): Promise<GPUAdapter | null | undefined> {
  return globalThis.navigator?.gpu?.requestAdapter({ powerPreference: 'high-performance' });
}

/** Older browsers have the flag on the adapter itself, and some name a software one without it. */
function isSoftware(adapter: GPUAdapter & { isFallbackAdapter?: boolean }): boolean {
  const {
    isFallbackAdapter = adapter.isFallbackAdapter,
    architecture,
    description,
  } = adapter.info ?? {};
  return (
    isFallbackAdapter ||
    /swiftshader|software|warp|llvmpipe/i.test(`${architecture} ${description}`)
  );
}

async function hasHardwareAdapter(): Promise<boolean> {
  const adapter = await findAdapter().catch(() => null);
  return !!adapter && !isSoftware(adapter);
}

/** For 'auto', before the graph is read: whether the weights in a file may go to the GPU. */
export async function mayUseGpu(fileSize: number | null): Promise<boolean> {
  const leastBytes = LEAST_CPU_MILLISECONDS * BYTES_A_MILLISECOND_FOR_PICTURES;
  return (fileSize ?? Infinity) >= leastBytes && hasHardwareAdapter();
}

export function importGpu(): Promise<typeof import('../gpu.js')> {
  return import('../gpu.js').catch((error) =>
    fail('FETCH_FAILED', `the code for the GPU did not load: ${messageOf(error)}`, error),
  );
}

export function refuseGpu(reason: string, cause?: unknown): never {
  return fail('UNSUPPORTED', `there is no GPU to run on: ${reason}`, cause);
}

/** The device that models share. Rejects with UNSUPPORTED where there is no adapter. */
export async function defaultDevice(): Promise<GPUDevice> {
  const host = globalThis.navigator?.gpu ?? refuseGpu('this host has no navigator.gpu');
  const { sharedDevice } = await importGpu();
  const device = await sharedDevice(host).catch((error) => refuseGpu(messageOf(error), error));
  return device ?? refuseGpu('navigator.gpu has no adapter');
}

export async function openGpu({ device: given, maxMemory }: LoadOptions): Promise<GpuOpener> {
  const device = typeof given === 'object' ? (given as GPUDevice) : await defaultDevice();
  const { shortcomingOf, useDevice } = await importGpu();
  const shortcoming = shortcomingOf(device);
  if (shortcoming) refuseGpu(shortcoming);
  return (engine) => useDevice(engine, device, maxMemory);
}

/** For 'auto'. If opening the GPU fails, the engine is left unchanged and runs on the CPU. */
export async function openGpuIfFaster(
  description: Description,
  options: LoadOptions,
): Promise<GpuOpener | undefined> {
  const cpuMilliseconds = estimateCpuMilliseconds(description);
  if (cpuMilliseconds < LEAST_CPU_MILLISECONDS || !(await hasHardwareAdapter())) return;
  const openIfItAnswers = async () => {
    const [device, { answersWithin }] = await Promise.all([defaultDevice(), importGpu()]);
    if (await answersWithin(device, cpuMilliseconds)) return openGpu({ ...options, device });
  };
  const opener = await openIfItAnswers().catch(() => undefined);
  return (engine) => {
    try {
      opener?.(engine);
    } catch (error) {
      // A tailored binary may lack the GPU's part.
      if (!(error instanceof LinnetError)) throw error;
    }
  };
}

/**
 * For a model too large for the CPU: says whether the GPU could hold it, to end the error message.
 */
async function adviceOnGpu(engine: Engine, weightBytes: number, maxMemory = Infinity) {
  const MOST_HOST_BYTES = 3.5e9; // the rest is for the run
  if (weightBytes > maxMemory) return 'the GPU has the same `maxMemory`';
  const adapter = await findAdapter().catch(() => null);
  const bufferBytes = Math.min(adapter?.limits.maxBufferSize ?? Infinity, 2 ** 31 - 1);
  const left = weightBytes - engine.exports.streamableBytes(bufferBytes);
  if (left > Math.min(MOST_HOST_BYTES, weightBytes / 2)) {
    return `the GPU would not do either, as ${megabytes(left)} of them cannot stream there`;
  }
  return adapter
    ? "load it with `device: 'gpu'`, which is limited by the GPU's memory alone"
    : 'a GPU could hold them, but this host has no WebGPU adapter';
}

const megabytes = (bytes: number) => `${Math.ceil(bytes / 1e6)} MB`;

/** Allocates the weights that are yet to be read, so a model that is too large fails at once. */
export async function placeWeights(
  engine: Engine,
  { weightBytes }: Description,
  options: LoadOptions,
) {
  try {
    engine.check(engine.exports.placeWeights());
  } catch (error) {
    if (engine.player || !(error instanceof LinnetError)) throw error;
    const advice = await adviceOnGpu(engine, weightBytes, options.maxMemory);
    const size = `the weights take ${megabytes(weightBytes)}, more than the CPU can hold`;
    fail(
      error.code,
      `out of memory: ${size} in ${options.maxMemory ? '`maxMemory`' : '4 GB'}; ${advice}`,
      error,
    );
  }
}

export function isGpuFailure(error: unknown): error is LinnetError {
  return error instanceof LinnetError && error.fault === 'gpu';
}

/** Rethrows an error from the GPU's bundle as a LinnetError that is marked as the GPU's fault. */
export function blameGpu(error: Error & { code?: unknown }): never {
  const code: ErrorCode = error.code === 'OUT_OF_MEMORY' ? error.code : 'RUN_FAILED';
  return failBy('gpu', code, `the GPU failed: ${messageOf(error)}`, error);
}
