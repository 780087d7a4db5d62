// Writes the site's own small models.
import protobuf from 'protobufjs';

/** As much of onnx.proto as they need. */
const SCHEMA = `
  message Model { optional int64 irVersion = 1; optional Graph graph = 7; repeated Opset opsets = 8; }
  message Opset { optional int64 version = 2; }
  message Graph { repeated Node nodes = 1; repeated Value inputs = 11; repeated Value outputs = 12; }
  message Node {
    repeated string inputs = 1; repeated string outputs = 2;
    optional string operator = 4; repeated Attribute attributes = 5;
  }
  message Attribute {
    enum Kind { INT = 2; STRING = 3; TENSOR = 4; INTS = 7; }
    optional string name = 1; optional Kind kind = 20;
    optional int64 int = 3; optional string string = 4; optional Tensor tensor = 5;
    repeated int64 ints = 8;
  }
  enum Element { FLOAT = 1; INT64 = 7; }
  message Tensor { repeated int64 dims = 1; optional Element element = 2; repeated float floats = 4; }
  message Value { optional string name = 1; optional Type type = 2; }
  message Type { optional TensorType tensor = 1; }
  message TensorType { optional Element element = 1; }`;

const node = (
  operator: string,
  inputs: string[],
  variant?: string | number,
  attribute?: object,
) => ({
  operator,
  inputs,
  outputs: [variant === undefined ? operator : `${operator}:${variant}`],
  attributes: attribute ? [attribute] : [],
});

const input = (name: string, element: string) => ({ name, type: { tensor: { element } } });

function encode(graph: object, version: number): Uint8Array {
  const Model = protobuf.parse(SCHEMA).root.lookupType('Model');
  return Model.encode(Model.fromObject({ irVersion: 10, opsets: [{ version }], graph })).finish();
}

/** One node for each choice on the Operators page, whose output is named after the choice. */
export function operatorsModel(): Uint8Array {
  const nodes = [
    node('Expand', ['x', 'list']),
    node('Tile', ['x', 'list']),
    ...[0, 1, 7].map((value) => {
      const tensor = { element: 'FLOAT', dims: [1], floats: [value] };
      return node('ConstantOfShape', ['list'], value, { name: 'value', kind: 'TENSOR', tensor });
    }),
    ...[0, 1].map((axis) =>
      node('SplitToSequence', ['x', 'list'], axis, { name: 'axis', kind: 'INT', int: axis }),
    ),
    ...['constant', 'edge', 'reflect', 'wrap'].map((mode) =>
      node('Pad', ['x', 'list'], mode, { name: 'mode', kind: 'STRING', string: mode }),
    ),
  ];
  const graph = {
    nodes,
    inputs: [input('x', 'FLOAT'), input('list', 'INT64')],
    outputs: nodes.map(({ outputs: [name] }) => ({ name })),
  };
  return encode(graph, 21);
}

/** The power in each mel band of each frame, for the Transcribe page. */
export function spectrogramModel(): Uint8Array {
  const axes = { name: 'axes', kind: 'INTS', ints: [-1] };
  const dropped = { name: 'keepdims', kind: 'INT', int: 0 };
  const nodes = [
    node('STFT', ['sound', 'step', 'window']),
    { ...node('ReduceSumSquare', ['STFT']), attributes: [axes, dropped] },
    { ...node('MatMul', ['ReduceSumSquare', 'filters']), outputs: ['power'] },
  ];
  const floats = ['sound', 'window', 'filters'].map((name) => input(name, 'FLOAT'));
  const inputs = [...floats, input('step', 'INT64')];
  return encode({ nodes, inputs, outputs: [{ name: 'power' }] }, 17);
}
