// Reads a .pb file, which holds one TensorProto, as in ONNX's test data. The engine already knows
// all of that message's encodings. So the bytes are wrapped in a tiny model, as an initializer that
// is also its output, and the model is run.
import { fail, messageOf } from '../api/error.js';
import { load } from '../api/load/load.js';
import type { Tensor } from '../api/types.js';

// Field numbers, from onnx.proto.
const [MODEL_GRAPH, GRAPH_INITIALIZER, GRAPH_OUTPUT, TENSOR_NAME, VALUE_NAME] = [7, 5, 12, 8, 1];
const IR_VERSION_10 = Buffer.of(1 << 3, 10);

const varint = (n: number): number[] => (n < 128 ? [n] : [(n % 128) | 128, ...varint(n >>> 7)]);

function field(number: number, ...parts: Buffer[]): Buffer {
  const size = parts.reduce((sum, part) => sum + part.length, 0);
  return Buffer.concat([Buffer.of((number << 3) | 2, ...varint(size)), ...parts]);
}

export async function readTensorProto(file: Buffer): Promise<Tensor> {
  // Of two names, protobuf keeps the later one.
  const name = Buffer.from('tensor');
  const graph = field(
    MODEL_GRAPH,
    field(GRAPH_INITIALIZER, file, field(TENSOR_NAME, name)),
    field(GRAPH_OUTPUT, field(VALUE_NAME, name)),
  );
  const model = await load(Buffer.concat([IR_VERSION_10, graph]), { threads: 1 }).catch((error) =>
    fail('INVALID_INPUT', `not a valid TensorProto (${messageOf(error)})`),
  );
  try {
    return model.runSync<{ tensor: Tensor }>().tensor;
  } finally {
    model.dispose();
  }
}
