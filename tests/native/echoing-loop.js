// A model that waits in every way: for the embedder's operator, in a Loop, between nodes of a GPU.
import { buildModel, node, tensor } from '../support/onnx.js';

const feeds = {
  x: tensor('float16', [2, 3], [1, 2, 3, 4, 5, 6]),
  text: tensor('string', [1], ['a']),
};
const attributes = { list: [feeds.x, feeds.text], by: 2 };
const body = {
  nodes: [
    node('Neg', 'carried', 'negated'),
    node('Transpose', 'negated', 'turned'),
    node('test.Echo', 'turned _ text', 'echoed _ said', attributes),
    node('Abs', 'echoed', 'unwanted_next'),
  ],
  inputs: 'pass going carried unwanted',
  outputs: 'going echoed unwanted_next said',
};

export const echoingLoop = {
  feeds,
  bytes: buildModel({
    nodes: [node('Loop', 'passes _ x x', 'y _ texts', { body })],
    inputs: feeds,
    initializers: { passes: tensor('int64', [], [3]) },
    outputs: 'y texts',
  }),
};
