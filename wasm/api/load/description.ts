// The types of the JSON in which the engine describes a model (see ln_model_describe), and its
// conversion to what the API shows: a model's inputs, outputs and metadata, and `inspect`'s result.
import { elementType } from '../elements.js';
import type {
  Dimension,
  Inspection,
  Metadata,
  ModelInfo,
  OperatorUse,
  ValueInfo,
} from '../types.js';

/** Has one of `tensor`, `sequence`, `optional` and `map`. */
export interface DeclaredType {
  tensor?: number;
  dims?: Dimension[] | null;
  sequence?: DeclaredType | null;
  optional?: DeclaredType | null;
  map?: DeclaredType | null;
  key?: number;
}

export interface Declaration {
  name: string;
  hasDefault?: boolean;
  type: DeclaredType | null;
}

export interface Description extends Omit<Metadata, 'opsets' | 'properties'> {
  opsets: [string, number][];
  properties: [string, string][];
  weightBytes: number;
  /** One for each external tensor. */
  locations: string[];
  inputs: Declaration[];
  outputs: Declaration[];
  operators: OperatorUse[];
  refusal?: string;
}

export function typeName(type: DeclaredType | null | undefined): string | null {
  if (!type) return null;
  const inner = (item: DeclaredType | null | undefined) => typeName(item) ?? 'unknown';
  if ('sequence' in type) return `sequence<${inner(type.sequence)}>`;
  if ('optional' in type) return `optional<${inner(type.optional)}>`;
  if ('map' in type) return `map<${inner({ tensor: type.key })}, ${inner(type.map)}>`;
  return elementType(type.tensor ?? 0)?.name ?? null;
}

function dimsOf(type: DeclaredType | null | undefined): Dimension[] | null {
  return type ? (type.dims?.slice() ?? dimsOf(type.sequence ?? type.optional)) : null;
}

function valueInfo({ name, type }: Declaration): ValueInfo {
  return { name, type: typeName(type), dims: dimsOf(type) };
}

export function modelInfo(description: Description): ModelInfo {
  const {
    inputs,
    outputs,
    opsets,
    properties,
    operators,
    weightBytes,
    locations,
    refusal,
    ...rest
  } = description;
  return {
    inputs: inputs.filter((input) => !input.hasDefault).map(valueInfo),
    outputs: outputs.map(valueInfo),
    metadata: {
      ...rest,
      opsets: Object.fromEntries(opsets),
      properties: Object.fromEntries(properties),
    },
  };
}

export function inspectionOf(description: Description): Inspection {
  const info = modelInfo(description);
  const { operators, weightBytes, locations, refusal = null } = description;
  return {
    ...info,
    opsets: info.metadata.opsets,
    operators,
    unsupported: operators.filter(({ supported }) => !supported),
    refusal,
    weightBytes,
    externalData: [...new Set(locations)],
  };
}
