// An onnxruntime Tensor whose elements are fetched only when a program first uses them.
//
// Tensor has two private fields. Its methods read `dataLocation` and then `cpuData`, and so does
// whatever lists its fields in order, as structuredClone does. So reading the first fetches the
// elements. In Node, transformers.js reads `cpuData` alone, only to test the class of every feed.
// That gets a proxy of the array, which waits until more than its class is asked for.
import { Tensor } from 'onnxruntime-common';
import { countOf, ELEMENT_TYPES, type ElementType, type NumberArray } from '../elements.js';
import { isNode } from '../host.js';

export interface Deferred {
  type: string;
  dims: readonly number[];
  fetch(): NumberArray;
  /** Called once, after `fetch`, or in its place if the tensor is disposed of or given other data. */
  settled(): void;
}

function proxyOf(type: string, array: () => object): object {
  const forward =
    (trap: 'set' | 'has' | 'ownKeys' | 'getOwnPropertyDescriptor') =>
    (_: object, key?: PropertyKey, value?: unknown) =>
      Reflect[trap](array(), key as PropertyKey, value) as never;
  const { array: Elements } = ELEMENT_TYPES.find(({ name }) => name === type) as ElementType;
  return new Proxy(Object.create(Elements.prototype), {
    get(_, key) {
      const value = Reflect.get(array(), key);
      return typeof value === 'function' && key !== 'constructor' ? value.bind(array()) : value;
    },
    set: forward('set'),
    has: forward('has'),
    ownKeys: forward('ownKeys'),
    getOwnPropertyDescriptor: forward('getOwnPropertyDescriptor'),
  });
}

export function deferredTensor({ type, dims, fetch, settled }: Deferred): Tensor {
  const tensor = Object.assign(new Tensor('float32', [], [0]), {
    type,
    dims: [...dims],
    size: countOf(dims),
  });
  const fields = tensor as unknown as Record<string, unknown>;
  let isDeferred = true;

  function settle(cpuData: unknown): void {
    isDeferred = false;
    for (const key of ['dataLocation', 'cpuData', 'location']) delete fields[key];
    Object.assign(fields, { cpuData, dataLocation: 'cpu' });
    settled();
  }
  function elements(): object {
    // Tensor's constructor picks the array class that this host uses for float16.
    if (isDeferred) settle(new Tensor(type as never, fetch() as never).data);
    return fields.cpuData as object;
  }

  delete fields.cpuData;
  return Object.defineProperties(tensor, {
    dataLocation: { get: () => elements() && 'cpu' },
    cpuData: {
      get: () => (isNode ? proxyOf(type, elements) : elements()),
      set: settle,
      enumerable: true,
      configurable: true,
    },
    location: { get: () => 'cpu', configurable: true },
  });
}
