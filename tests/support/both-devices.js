import assert from 'node:assert/strict';
import { load } from 'linnet-onnx';
import { buildModel, node } from './onnx.js';

/** Opens one node on both devices. Its first input is fed, and the others are constants. */
export async function onBothDevices(operator, type, constants, attributes = {}, outputs = ['y']) {
  const names = constants.map((value, i) => (value ? `c${i}` : ''));
  const initializers = Object.fromEntries(
    names.flatMap((name, i) => (name ? [[name, constants[i]]] : [])),
  );
  const bytes = buildModel({
    inputs: { x: { type } },
    initializers,
    nodes: [node(operator, ['x', ...names], outputs, attributes)],
    outputs: outputs.filter(Boolean),
  });
  const [cpu, gpu] = [await load(bytes), await load(bytes, { device: 'gpu' })];
  return {
    gpu,
    [Symbol.dispose]: () => [cpu, gpu].map((model) => model.dispose()),
    /** Returns the name of the GPU's kernel. */
    async agree(x, tolerance = 2e-5) {
      const [expected, actual] = [await cpu.run({ x }), await gpu.run({ x })];
      for (const [name, { dims, data, type }] of Object.entries(expected)) {
        assert.deepEqual(actual[name].dims, dims);
        const isWrong = (want, at) => {
          const got = actual[name].data[at];
          if (Object.is(got, want)) return false;
          return !(
            type === 'float32' &&
            Number.isFinite(want) &&
            Math.abs(got - want) <= tolerance * (1 + Math.abs(want))
          );
        };
        const at = data.findIndex(isWrong);
        assert.equal(
          at,
          -1,
          `${name}[${at}] of ${x.dims} is ${actual[name].data[at]}, not ${data[at]}`,
        );
      }
      const [{ device, kernel }] = await gpu.profile({ x });
      assert.equal(device, 'gpu');
      return kernel;
    },
  };
}
