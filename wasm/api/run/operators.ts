// Operators in JavaScript: reads the inputs of a node that the run has stopped at, calls the
// function, and writes its outputs into the engine.
import { AttributeKind, AttributeLayout, HostCallLayout } from '../abi.js';
import { STRING } from '../elements.js';
import type { Engine, Pointer } from '../engine.js';
import { fail, messageOf, show } from '../error.js';
import { decodeText, encodeText } from '../host.js';
import { type Description, typeName } from '../load/description.js';
import type { Attribute, LoadOptions, Operator, Tensor, TensorFeed, Value } from '../types.js';
import { checkFeed } from './feeds.js';
import { readPointers, readValue, stringBytes, writeValue } from './values.js';

/** By "domain:Name". */
export type Operators = Map<string, Operator>;

const IMAGE_DECODER = 'ai.onnx:ImageDecoder';

/** Tells an engine that has yet to parse its model which operators JavaScript has. */
export function declareOperators(engine: Engine, options: LoadOptions): Operators {
  const operators: Operators = new Map();
  for (const [key, operator] of Object.entries(options.operators ?? {})) {
    // ONNX's own domain has two names, one of them empty.
    operators.set(key.replace(/^:|^(?!.*:)/, 'ai.onnx:'), operator);
  }
  for (const key of new Set([...operators.keys(), IMAGE_DECODER])) {
    engine.check(engine.withText(key, engine.exports.addOperator));
  }
  return operators;
}

/** Adds the package's own operators, whose code is downloaded only for a model that has them. */
export async function addShipped(operators: Operators, description: Description): Promise<void> {
  const isUsed = description.operators.some((use) => `${use.domain}:${use.name}` === IMAGE_DECODER);
  if (!isUsed || operators.has(IMAGE_DECODER)) return;
  const { createImageDecoder } = await import('../image-decoder.js').catch((error) =>
    fail('FETCH_FAILED', `the code for ImageDecoder did not load: ${messageOf(error)}`, error),
  );
  operators.set(IMAGE_DECODER, await createImageDecoder());
}

/** Some tools put whole files in string attributes, and those come as bytes. */
function textOrBytes(bytes: Uint8Array): string | Uint8Array {
  const text = decodeText(bytes);
  const isText = !text.includes('\ufffd') || encodeText(text).join() === bytes.join();
  return isText ? text : bytes.slice();
}

function readAttribute(engine: Engine, kind: AttributeKind, tensor: Pointer): Attribute {
  const value = readValue(engine, tensor) as Tensor | Tensor[];
  if (kind === AttributeKind.Tensor || Array.isArray(value)) return value;
  let items: unknown[];
  if (kind === AttributeKind.Other) {
    items = (value.data as string[]).map((json) => typeName(JSON.parse(json)));
  } else if (engine.exports.tensorType(tensor) === STRING) {
    items = readPointers(engine, tensor).map((string) => textOrBytes(stringBytes(engine, string)));
  } else {
    items = Array.from(value.data as ArrayLike<number | bigint>, (item) =>
      Number.isSafeInteger(Number(item)) ? Number(item) : item,
    );
  }
  return (value.dims.length ? items : items[0]) as Attribute;
}

/** Stricter than for a feed, since no declaration says what is meant. */
function expectTensors(name: string, output: unknown): void {
  if (Array.isArray(output) && !output.some(Array.isArray)) {
    for (const item of output) expectTensors(name, item);
  } else if ((output as TensorFeed | null)?.data === undefined || !(output as TensorFeed).dims) {
    fail('RUN_FAILED', `${name}: expected { type, dims, data }, but got ${show(output)}`);
  }
}

/** One call of an operator, from the time that a run asks for it. */
export class OperatorCall {
  readonly #engine: Engine;
  /** Where the engine's ln_host_call lies. */
  readonly #call: Pointer;
  /** What the function returned, perhaps a promise. */
  readonly result: unknown;

  constructor(engine: Engine, operators: Operators) {
    this.#engine = engine;
    this.#call = engine.exports.hostCall();
    const call = engine.struct(this.#call);
    const inputAt = engine.struct(call(HostCallLayout.Inputs));
    const inputs = Array.from(
      { length: call(HostCallLayout.InputCount) },
      (_, index): Value => (inputAt(index) ? readValue(engine, inputAt(index)) : null),
    );
    const attributes = Array.from({ length: call(HostCallLayout.AttributeCount) }, (_, index) => {
      const field = engine.struct(
        call(HostCallLayout.Attributes) + 4 * index * AttributeLayout.WORDS,
      );
      return [
        engine.text(field(AttributeLayout.Name)),
        readAttribute(engine, field(AttributeLayout.Kind), field(AttributeLayout.Value)),
      ];
    });
    const operator = operators.get(engine.text(call(HostCallLayout.Key))) as Operator;
    const node = { outputCount: call(HostCallLayout.OutputCount) };
    try {
      this.result = operator(inputs as Tensor[], Object.fromEntries(attributes), node);
    } catch (error) {
      this.blame(messageOf(error), error);
    }
  }

  /** Fails the run in the name of the node. */
  blame(message: string, cause?: unknown): never {
    const engine = this.#engine;
    engine.exports.blame();
    engine.exports.takeError();
    return fail('RUN_FAILED', engine.text(engine.exports.errorMessage()) + message, cause);
  }

  /** Gives the engine what the function returned, once that has settled. */
  answer(outputs: unknown): void {
    const engine = this.#engine;
    const call = engine.struct(this.#call);
    const count = call(HostCallLayout.OutputCount);
    if (!Array.isArray(outputs) || outputs.length > count) {
      const got = Array.isArray(outputs) ? `one of ${outputs.length}` : show(outputs);
      this.blame(`expected its function to return an array of ${count}, but got ${got}`);
    }
    for (let i = 0; i < count; i++) {
      if (!engine.bytes(call(HostCallLayout.Wanted))[i]) continue;
      const tensor = writeValue(engine, this.#check(`output ${i} of its function`, outputs[i]));
      engine.words[(call(HostCallLayout.Outputs) >>> 2) + i] = tensor;
    }
  }

  #check(name: string, output: unknown) {
    try {
      expectTensors(name, output);
      return checkFeed('', output, null, () => fail('RUN_FAILED', `${name} is a kept tensor`));
    } catch (error) {
      return this.blame(messageOf(error).replace(/^input "(.*?)"/, `${name}$1`));
    }
  }
}
