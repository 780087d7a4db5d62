// Compiled, not run: the declarations as an app without Node's types sees them.
import { LinnetError, load, type Tensor, toFloat32 } from 'linnet-onnx';
import { fromImage, toImage } from 'linnet-onnx/image';
import { InferenceSession } from 'linnet-onnx/ort';
import { load as loadInWorker } from 'linnet-onnx/worker';

using model = await load(fetch('m.onnx'), { onProgress: ({ loaded }) => loaded.toFixed() });
const { y } = await model.run({ a: 1, b: [[1n]], c: { dims: [1], data: new Float32Array(1) } });
const { parts } = model.runSync<{ parts: Tensor<'int64'>[] }>({ y });
export const results: [Float32Array, BigInt64Array] = [toFloat32(y), parts[0].data];
export const isFull = (error: unknown) => error instanceof LinnetError && error.code === 'LIMIT';
export const names: readonly string[] = (await InferenceSession.create('m.onnx')).inputNames;
const frame = fromImage(document.createElement('video'), { dims: model.inputs[0].dims });
export const picture: ImageData = toImage((await model.run({ frame })).y, { color: '#f00' });
export const bytes: Uint8Array = fromImage(picture, { type: 'uint8' }).data;

// @ts-expect-error: a model in a worker cannot run synchronously
(await loadInWorker('m.onnx')).runSync();
// @ts-expect-error: there is no such type
model.runSync({ x: { type: 'float', data: [1] } });
