import { elementCount, tensor } from './onnx.js';

const zeroAt = (zero, index) => (zero ? zero.data[index % zero.data.length] : 0);

/** What MatMulInteger gives, summed plainly. B is one matrix, or one for each of A's. */
export function integerProduct(a, b, aZero, bZero) {
  const [[m, k], n] = [a.dims.slice(-2), b.dims.at(-1)];
  return tensor('int32', a.dims.with(-1, n), (index) => {
    const [row, column] = [Math.floor(index / n), index % n];
    const start = (Math.floor(row / m) * k * n) % elementCount(b.dims);
    let sum = 0;
    for (let i = 0; i < k; i++) {
      const weight = b.data[start + i * n + column] - zeroAt(bZero, column);
      sum += (a.data[row * k + i] - zeroAt(aZero, row)) * weight;
    }
    return sum;
  });
}
