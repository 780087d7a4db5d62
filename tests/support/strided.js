// Feeding operators views whose axes lie in memory in any order.
import { node, tensor, valuesOf } from './onnx.js';

/** The elements of a tensor with its axes in the given order. */
export function transposed(source, order) {
  const values = valuesOf(source);
  const strideOf = (axis) => source.dims.slice(axis + 1).reduce((a, b) => a * b, 1);
  const [dims, strides] = [order.map((axis) => source.dims[axis]), order.map(strideOf)];
  return tensor(source.type, dims, (index) => {
    let [offset, rest] = [0, index];
    for (let axis = dims.length - 1; axis >= 0; axis--) {
      offset += (rest % dims[axis]) * strides[axis];
      rest = Math.floor(rest / dims[axis]);
    }
    return values[offset];
  });
}

/** The same case, in which about half of the feeds reach their nodes through a Transpose. */
export function withStridedFeeds(random, testCase) {
  const [feeds, transposes] = [{}, []];
  for (const [name, value] of Object.entries(testCase.feeds)) {
    if (value.dims.length < 2 || random.bool()) {
      feeds[name] = value;
      continue;
    }
    const order = random.shuffle(value.dims.map((_, axis) => axis));
    const perm = order.map((_, axis) => order.indexOf(axis));
    feeds[`${name}_stored`] = transposed(value, order);
    transposes.push(node('Transpose', `${name}_stored`, name, { perm }));
  }
  return { ...testCase, feeds, nodes: [...transposes, ...testCase.nodes] };
}
