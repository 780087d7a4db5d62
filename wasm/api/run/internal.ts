// Run options for the package's own use. Its entries are bundled apart and a worker gets a copy of
// the options, so these go by plain names instead of symbols.
import { EndpointLayout } from '../abi.js';
import type { Engine } from '../engine.js';
import type { RunOptions } from '../types.js';
import type { Names } from './plan.js';

/** A node to append to the model's graph. Its outputs become outputs of the model. */
export interface AddedNode {
  /** One of ONNX's, or of src/ops/transformer/sample.c. */
  operator: string;
  /** Outputs or inputs of the model, or of nodes added before. Any other name is a new input. */
  inputs: string[];
  outputs: string[];
  axis?: number;
}

export interface Extension {
  /** A node is added once, and is known from then on by the name of its first output. */
  nodes: AddedNode[];
  /** Also computes the output LENGTH_SWITCHES, if the model has it. */
  wantsSwitches?: boolean;
  /**
   * Small outputs among `keep`, each of one dense row. On the GPU their readback begins with the run,
   * which does not wait for it. Nor does it wait to hear of a shader's fault, which fails their `read`.
   */
  late?: string[];
}

export const EXTENSION = 'linnet:extension';
/** If the GPU fails, the error has `feeds`: those that were not kept, as they were at the call. */
export const RETURN_FEEDS = 'linnet:return-feeds';
/** The output that src/graph/length_switches.c adds. */
export const LENGTH_SWITCHES = 'linnet:length-switches';

export type InternalOptions = RunOptions & { [EXTENSION]?: Extension; [RETURN_FEEDS]?: boolean };

export function addNode(engine: Engine, node: AddedNode, inputs: Names, outputs: Names): void {
  if (outputs.has(node.outputs[0] as string)) return;
  const { exports } = engine;
  for (const [position, name] of node.inputs.entries()) {
    const isOutput = outputs.has(name);
    if (!isOutput && !inputs.has(name)) {
      engine.check(exports.addInput());
      inputs.add(name);
    }
    const at = (exports.nextInputs() >>> 2) + position * EndpointLayout.WORDS;
    engine.words[at + EndpointLayout.IsOutput] = Number(isOutput);
    engine.words[at + EndpointLayout.Index] = (isOutput ? outputs : inputs).indexOf(name);
  }
  engine.withText(node.operator, (operator) =>
    engine.check(
      exports.addNode(operator, node.inputs.length, node.outputs.length, node.axis ?? 0),
    ),
  );
  for (const name of node.outputs) outputs.add(name);
}
