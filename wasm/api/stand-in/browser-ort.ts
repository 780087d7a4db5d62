// onnxruntime's exports. Linnet becomes their backend only once a session is asked for, since a
// dev server evaluates this file for programs that use the real onnxruntime too.
import { env, InferenceSession as Session, Tensor } from 'onnxruntime-common';

type Create = Parameters<typeof Session.create>;

const InferenceSession = {
  create: async (...parameters: Create): Promise<Session> =>
    (await import('../ort.js')).InferenceSession.create(...parameters),
  [Symbol.hasInstance]: (value: unknown): boolean =>
    value instanceof (Session as unknown as ObjectConstructor),
};

export { env, InferenceSession, Tensor };
export default { env, Tensor, InferenceSession };
