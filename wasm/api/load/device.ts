// Puts a model on the GPU, whose code is downloaded only then.
import type { Engine } from '../engine.js';
import { type ErrorCode, fail, messageOf } from '../error.js';
import type { LoadOptions } from '../types.js';

/** Readies an engine for the GPU. */
export type GpuOpener = (engine: Engine) => void;

/** Rejects with UNSUPPORTED where there is no adapter. */
export async function openGpu({ device: given, maxMemory }: LoadOptions): Promise<GpuOpener> {
  const host = globalThis.navigator?.gpu;
  const refuse = (reason: string, cause?: unknown) =>
    fail('UNSUPPORTED', `there is no GPU to run on: ${reason}`, cause);
  if (typeof given === 'string' && !host) refuse('this host has no navigator.gpu');
  const { Player, sharedDevice, useDevice } = await import('../gpu.js').catch((error) =>
    fail('FETCH_FAILED', `the code for the GPU did not load: ${messageOf(error)}`, error),
  );
  const device =
    typeof given === 'object'
      ? (given as GPUDevice)
      : ((await sharedDevice(host).catch((error) => refuse(messageOf(error), error))) ??
        refuse('navigator.gpu has no adapter'));
  return (engine) => {
    useDevice(engine, device, maxMemory);
    engine.attach(new Player(device, engine));
  };
}

/** For what a player's promise rejects with. */
export function blameGpu(error: Error & { code?: unknown }): never {
  const code: ErrorCode = error.code === 'OUT_OF_MEMORY' ? error.code : 'RUN_FAILED';
  return fail(code, `the GPU failed: ${messageOf(error)}`, error);
}
