// The main entry. Installed under onnxruntime's name by an override, it is asked for onnxruntime's
// exports too. They load linnet-onnx/ort when first used, so that other programs pay nothing.
import { fail } from '../error.js';
import { builtin } from '../host.js';

export * from '../index.js';

type Ort = typeof import('../ort.js');
let ort: Ort | undefined;

function loadOrt(): Ort {
  if (!builtin) return fail('UNSUPPORTED', "import onnxruntime's API from linnet-onnx/ort");
  ort ??= builtin('module').createRequire(import.meta.url)('./ort.cjs') as Ort;
  return ort;
}

/** A proxy that forwards to an export. `blank` only makes it a function or a plain object. */
function lazily<Name extends keyof Ort>(
  name: Name,
  blank: object = class {}.bind(null),
): Ort[Name] {
  const real = () => loadOrt()[name] as ObjectConstructor;
  const proxy: object = new Proxy(blank, {
    get: (_, key) => Reflect.get(real(), key),
    set: (_, key, value) => Reflect.set(real(), key, value),
    has: (_, key) => key in real(),
    ownKeys: () => Reflect.ownKeys(real()),
    getOwnPropertyDescriptor(_, key) {
      // A proxy may report a property as fixed only if its own target has it.
      const descriptor = Reflect.getOwnPropertyDescriptor(real(), key);
      return descriptor && { ...descriptor, configurable: true };
    },
    defineProperty: (_, key, descriptor) => Reflect.defineProperty(real(), key, descriptor),
    deleteProperty: (_, key) => Reflect.deleteProperty(real(), key),
    apply: (_, self, parameters) => Reflect.apply(real(), self, parameters),
    construct: (_, parameters, made) =>
      Reflect.construct(real(), parameters, made === proxy ? real() : made),
  });
  return proxy as Ort[Name];
}

export const env = lazily('env', {});
export const InferenceSession = lazily('InferenceSession');
export const LoraAdapter = lazily('LoraAdapter');
export const Tensor = lazily('Tensor');
export const registerBackend = lazily('registerBackend');
export const TRACE = lazily('TRACE');
export const TRACE_EVENT_BEGIN = lazily('TRACE_EVENT_BEGIN');
export const TRACE_EVENT_END = lazily('TRACE_EVENT_END');
export const TRACE_FUNC_BEGIN = lazily('TRACE_FUNC_BEGIN');
export const TRACE_FUNC_END = lazily('TRACE_FUNC_END');

export default {
  env,
  InferenceSession,
  LoraAdapter,
  Tensor,
  registerBackend,
  TRACE,
  TRACE_EVENT_BEGIN,
  TRACE_EVENT_END,
  TRACE_FUNC_BEGIN,
  TRACE_FUNC_END,
};
