// onnxruntime's exports. Linnet becomes their backend only once a session or its GPU is asked for,
// since a dev server evaluates this file for programs that use the real onnxruntime too.
import * as common from 'onnxruntime-common';

export * from 'onnxruntime-common';

const loadOrt = () => import('../ort.js');

type Create = Parameters<typeof common.InferenceSession.create>;

export const InferenceSession: typeof common.InferenceSession = overriding(
  common.InferenceSession,
  'create',
  () =>
    async (...parameters: Create) =>
      (await loadOrt()).InferenceSession.create(...parameters),
);

const webgpu = overriding(common.env.webgpu, 'device', () =>
  'device' in common.env.webgpu
    ? common.env.webgpu.device
    : loadOrt().then((ort) => ort.env.webgpu.device),
);
export const env: common.Env = overriding(common.env, 'webgpu', () => webgpu);

export default { ...common, InferenceSession, env };

/** The same object in all but the reading of one property. */
function overriding<T extends object>(real: T, name: keyof T, get: () => unknown): T {
  return new Proxy(real, { get: (_, key) => (key === name ? get() : Reflect.get(real, key)) });
}
