// Writes the whole text of a shader from the fields of its dispatch; see src/device/gpu/dispatch.h.
import { BindingFlag, FieldKind, OperandKind } from '../abi.js';
import { type ElementType, elementType } from '../elements.js';
import { Definitions, preprocess } from './preprocess.js';

export interface Field {
  kind: FieldKind;
  name: string;
  value: number;
}

export interface Shader {
  code: string;
  /** Whether each tensor is written. */
  writes: boolean[];
}

/** What shaders/tensor.wgsl tests, from the value of a tensor's field. */
function describeTensor(value: number): { bits: number; flags: string[] } {
  const { name, width } = elementType(value >> BindingFlag.TypeShift) as ElementType;
  const bits = Math.max(8, width < 1 ? 0 : Number(/\d+$/.exec(name)?.[0] ?? 0));
  const flags: Record<string, unknown> = {
    [`BITS${bits}`]: true,
    FLOAT: name.includes('float'),
    BFLOAT16: name === 'bfloat16',
    SIGNED: name.startsWith('int'),
    BOOL: name === 'bool',
    WRITTEN: value & BindingFlag.Write,
    VECTORS: value & BindingFlag.Vectors,
    STRIDED: value & BindingFlag.ByPlace,
  };
  return { bits, flags: Object.keys(flags).filter((flag) => flags[flag]) };
}

export function composeShader(shader: string, fields: Field[]): Shader {
  const definitions = new Definitions();
  const { flags, constants } = definitions;
  const files = ['place', shader];
  const members: string[] = [];
  const writes: boolean[] = [];
  let declarations = '';
  let [stages, stages4] = ['', ''];

  for (const [index, field] of fields.entries()) {
    const { kind, value } = field;
    // A stage's operand has no name of its own, and comes right after it.
    const name = field.name || `operand${index}`;
    if (kind === FieldKind.Constant) {
      declarations += `const ${name} = ${value};\n`;
      constants.set(name, value);
      if (value) flags.add(name);
    } else if (kind === FieldKind.Include) {
      files.push(name);
    } else if (kind === FieldKind.Tensor) {
      const { bits, flags: own } = describeTensor(value);
      flags.add(name);
      for (const flag of own) flags.add(`${name}_${flag}`);
      members.push(`${name}_offset: i32`);
      if (own.includes('STRIDED')) members.push(`${name}_strides: Place`);
      writes.push(own.includes('WRITTEN'));
      declarations += `const ${name}_BINDING = ${writes.length};\nconst ${name}_BITS = ${bits}u;\n`;
      declarations += preprocess('tensor', new Definitions(new Set(own))).replaceAll('$', name);
    } else if (kind === FieldKind.Stage) {
      const apply = (rest: string) => `x = stage_${name.toLowerCase()}(x, ${rest});\n`;
      const numbers = `u.alpha${index}, u.beta${index}`;
      if (!value) members.push(`alpha${index}: f32`, `beta${index}: f32`);
      const place = value === OperandKind.ByColumn ? 'cell(0, place.near.x)' : 'place';
      stages += apply(value ? `vec4f(f32(read_operand${index + 1}(${place})))` : numbers);
      stages4 += apply(value ? `vec4f(read4_operand${index + 1}(${place}))` : numbers);
      files.push('stages');
    } else {
      const type = kind === FieldKind.Int ? 'i32' : kind === FieldKind.Float ? 'f32' : 'Place';
      members.push(`${name}: ${type}`);
    }
  }

  const body = files.map((file) => preprocess(file, definitions)).join('');
  const DIRECTIVE = /^(enable|requires|diagnostic)\b.*\n/gm;
  const code = `${body.match(DIRECTIVE)?.join('') ?? ''}${body.replace(DIRECTIVE, '')}${declarations}
struct Uniforms { ${members.join(', ')} }
@group(0) @binding(0) var<uniform> u: Uniforms;
fn stages(first: f32, place: Place) -> f32 { var x = vec4f(first);\n${stages}return x.x; }
fn stages4(first: vec4f, place: Place) -> vec4f { var x = first;\n${stages4}return x; }`;
  return { code, writes };
}
