// Collects what goes wrong on a device in one model's work. WebGPU reports errors asynchronously, so
// each piece of work runs inside an error scope, and the results are read later, all together.

/** An Error whose `code` is that of the LinnetError which the model makes of it. */
export function failure(reason: string, code = 'RUN_FAILED'): Error {
  return Object.assign(new Error(reason), { code });
}

export class ErrorScopes {
  readonly #device: GPUDevice;
  #results: Promise<GPUError | null>[] = [];
  #loss: string | undefined;

  constructor(device: GPUDevice) {
    this.#device = device;
    // The device outlives its models, and must not keep them alive.
    device.lost.then(ErrorScopes.#noteLoss.bind(null, new WeakRef(this)));
  }

  static #noteLoss(reference: WeakRef<ErrorScopes>, { message, reason }: GPUDeviceLostInfo): void {
    const scopes = reference.deref();
    if (scopes) scopes.#loss = message || reason;
  }

  /** Scopes belong to the device, which other models share, so `work` must not await. */
  watch<Result>(work: () => Result, filter: GPUErrorFilter = 'validation'): Result {
    this.#device.pushErrorScope(filter);
    try {
      return work();
    } finally {
      this.#results.push(this.#device.popErrorScope().catch(() => null));
    }
  }

  createBuffer(size: number, usage: number): GPUBuffer {
    return this.watch(() => this.#device.createBuffer({ size, usage }), 'out-of-memory');
  }

  /** Throws if the device is lost, or has refused anything since the last call. */
  async check(): Promise<void> {
    const errors = (await Promise.all(this.#results.splice(0))).filter((error) => error !== null);
    if (this.#loss !== undefined) throw failure(`it was lost (${this.#loss})`);
    const lack = errors.find((error) => error.constructor.name === 'GPUOutOfMemoryError');
    if (lack) throw failure(`it is out of memory (${lack.message})`, 'OUT_OF_MEMORY');
    if (errors[0]) throw failure(errors[0].message);
  }
}
