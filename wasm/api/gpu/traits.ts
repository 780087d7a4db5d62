// What is known of a WebGPU implementation that its features and limits do not say. The engine turns
// these into its choice of shaders in src/device/gpu/tuning.c.

export interface Traits {
  /** Metal has no instruction for packed dot products, so there they are slower than floats. */
  hasFastPackedDots: boolean;
  /** WebKit and wgpu, which Firefox and Deno use, clear workgroup memory with one invocation. */
  clearsWorkgroupsSerially: boolean;
  /** Firefox looks for finished work only every 100 ms, and whenever something is submitted. */
  needsPolling: boolean;
}

export function traitsOf({ adapterInfo }: GPUDevice): Traits {
  const { gpu, userAgent = '' } = globalThis.navigator ?? {};
  const isMetal = adapterInfo?.vendor === 'apple' || /Macintosh|iPhone|iPad/.test(userAgent);
  const isWebKit = /AppleWebKit/.test(userAgent) && !/Chrome\//.test(userAgent);
  const hasPackedDots = !!gpu?.wgslLanguageFeatures?.has('packed_4x8_integer_dot_product');
  return {
    hasFastPackedDots: hasPackedDots && !isMetal,
    clearsWorkgroupsSerially: isWebKit || /Firefox|Deno/.test(userAgent),
    needsPolling: /Firefox/.test(userAgent),
  };
}
