// Compiled, not run: what a strict program may do with outputs, without a cast.
import {
  type KeptTensor,
  load,
  type Operator,
  type Outputs,
  type Tensor,
  type TensorDataOf,
  type TensorType,
  toFloat32,
} from 'linnet-onnx';

declare const names: string[];
declare const tensor: Tensor;
const model = await load('m.onnx');

let { y } = await model.run({ x: 1 });
export const uses: number[] = [y.data[0], y.data[0] * 2, Math.max(...y.data), y.data.length];
for (const value of y.data) value.toFixed(2);

const outputs = await model.run({}, { keep: names });
export const first: number = outputs.logits.data[0] + (await outputs.present.read()).data[0];
await model.run({ past: outputs.present, last: toFloat32(outputs.logits) });
for (const name of names) outputs[name].dispose();

const { present } = await model.run({}, { keep: ['present'] });
export const read: number = (await present.read()).data[0];

// @ts-expect-error: a kept tensor has no data.
present.data;
// @ts-expect-error: an output that is not kept has nothing to dispose of.
y.dispose();
// @ts-expect-error: the data may be of another class.
export const floats: Float32Array = y.data;
// @ts-expect-error: neither kind of tensor has this.
outputs.logits.shape;

// All below compiled with release 0.1.0 too.
export const casts = [
  y.data as BigInt64Array,
  y.data as string[],
  y.data[0] as bigint,
  y as Tensor<'int64'>,
];
export const checks = [
  y.type === 'int64',
  y.data[0] === 1n,
  y.data instanceof Float32Array && y.data.fill(0),
];
export const data: TensorDataOf[TensorType] = y.data;
export const bytes = Array.isArray(y.data) ? y.data.map((text) => text.length) : y.data.byteLength;
y.data.forEach((value) => void String(value));
y = tensor;
export const byName: Outputs = { tensor };
export const operator: Operator = (inputs: Tensor[]) => inputs;
export const called = operator([tensor], {}, { outputCount: 1 });
export const either: Record<string, Tensor | KeptTensor> = outputs;
export const named = [outputs.present as KeptTensor, outputs.logits as Tensor];
for (const output of Object.values(outputs)) {
  const plain: Tensor = 'read' in output ? await output.read() : output;
  output.dims.map((size) => size + plain.dims.length);
  if ('data' in output) toFloat32(output);
  else output.dispose();
}
