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

/** `blank` is only there to be of the same kind as the real export. */
function lazily<Name extends keyof Ort>(name: Name, blank: object): Ort[Name] {
  const real = () => loadOrt()[name] as ObjectConstructor;
  return new Proxy(blank, {
    get: (_, key) => Reflect.get(real(), key),
    set: (_, key, value) => Reflect.set(real(), key, value),
    has: (_, key) => key in real(),
    construct: (_, parameters) => Reflect.construct(real(), parameters),
  }) as Ort[Name];
}

export const env = lazily('env', {});
export const Tensor = lazily('Tensor', class {}.bind(null));
export const InferenceSession = lazily('InferenceSession', class {}.bind(null));
export default { env, Tensor, InferenceSession };
