// usage: node wasm/binding/write-abi.js OUTPUT COMPILER_FLAG...
// Writes what TypeScript must know of the C side: the signatures of the exports and imports, and the
// enums and struct layouts that cross the boundary. It reads them from clang's syntax tree and record
// layouts for exports.c, so a change in C that TypeScript does not follow fails the type check.
import { execFileSync } from 'node:child_process';
import { existsSync, readFileSync, writeFileSync } from 'node:fs';

/** Each C enum's name in TypeScript, and the prefix that its members lose. */
const ENUMS = {
  ln_status: ['Status', 'LN_'],
  ln_type: ['TypeCode', 'LN_'],
  ln_step: ['Step', 'LN_STEP_'],
  ln_attribute_kind: ['AttributeKind', 'LN_ATTRIBUTE_'],
  ln_field_kind: ['FieldKind', 'LN_FIELD_'],
  ln_work_limit: ['WorkLimit', 'LN_'],
  ln_operand_kind: ['OperandKind', 'LN_OPERAND_'],
  ln_binding_flags: ['BindingFlag', 'LN_'],
};
const STRUCTS = [
  'ln_string',
  'ln_external',
  'ln_gpu_place',
  'ln_endpoint',
  'ln_host_call',
  'ln_attribute',
  'ln_tape',
  'ln_command',
  'ln_field',
  'ln_binding',
  'ln_download',
];

const [output, ...flags] = process.argv.slice(2);
const clang = (option) =>
  execFileSync('emcc', [...flags, '-fsyntax-only', '-Xclang', option, 'wasm/binding/exports.c'], {
    encoding: 'utf8',
    maxBuffer: 2 ** 28,
  });

const declarations = JSON.parse(clang('-ast-dump=json')).inner;
const layouts = clang('-fdump-record-layouts-complete');

const camelCase = (name) => name.replace(/_+(.)/g, (_, letter) => letter.toUpperCase());
const pascalCase = (name) => camelCase(`_${name.toLowerCase()}`);
const childrenOf = ({ inner = [] }, kind) => inner.filter((child) => child.kind === kind);

/** The enum or struct that `typedef ... { ... } name;` defines, which clang lists just before it. */
function definitionOf(name) {
  const at = declarations.findIndex((item) => item.kind === 'TypedefDecl' && item.name === name);
  if (at < 0) throw new Error(`exports.c includes no header that defines ${name}`);
  return declarations[at - 1];
}

const enumText = (comment, name, members) =>
  `/** ${comment} */\nexport enum ${name} {\n${members.map(([key, value]) => `  ${key} = ${value},\n`).join('')}}\n`;

function writeEnum([cName, [name, prefix]]) {
  const statedValue = ({ value, inner }) => value ?? (inner && statedValue(inner[0]));
  let value = -1;
  const members = childrenOf(definitionOf(cName), 'EnumConstantDecl').map((member) => {
    value = Number(statedValue(member) ?? value + 1);
    return [pascalCase(member.name.slice(prefix.length)), value];
  });
  return enumText(cName, name, members);
}

/** The layout of an unnamed struct has no name, so it is found by its list of fields. */
function writeStruct(cName) {
  const fields = childrenOf(definitionOf(cName), 'FieldDecl').map(({ name }) => name);
  const lines = fields.map((name) => ` +(\\d+) \\|   \\S.* ${name}\\n`).join('');
  const found = RegExp(` 0 \\| \\S.*\\n${lines} +\\| \\[sizeof=(\\d+)`).exec(layouts);
  if (!found) throw new Error(`${cName} has no layout of plain fields`);
  const words = found.slice(1).map((bytes) => bytes / 4);
  if (!words.every(Number.isInteger)) throw new Error(`a field of ${cName} is not on a word`);
  const members = [...fields.map(pascalCase), 'WORDS'].map((name, i) => [name, words[i]]);
  const comment = `${cName}: the offset of each field, and the size, in 32-bit words.`;
  return enumText(comment, `${pascalCase(cName.slice('ln_'.length))}Layout`, members);
}

/** WebAssembly turns a boolean into a number, but not back. */
function typeOf(cType, isFromJavaScript) {
  if (cType.includes('*')) return 'Pointer';
  if (/\b(u?int64_t|long long)\b/.test(cType)) return 'bigint';
  if (/^_?bool$/i.test(cType)) return isFromJavaScript ? 'boolean' : 'number';
  return cType === 'void' ? cType : (ENUMS[cType]?.[0] ?? 'number');
}

/** The functions that have an attribute, whose names in C all start with `js_`. */
function writeFunctions(comment, name, attribute, nameOf) {
  const isExport = name === 'Exports';
  const functions = declarations.filter((item) => childrenOf(item, attribute).length);
  const lines = functions.map((item) => {
    const parameters = childrenOf(item, 'ParmVarDecl').map(
      (parameter) => `${camelCase(parameter.name)}: ${typeOf(parameter.type.qualType, isExport)}`,
    );
    const result = typeOf(item.type.qualType.replace(/ ?\(.*/, ''), !isExport);
    return `  ${nameOf(item.name.slice('js_'.length))}(${parameters.join(', ')}): ${result};\n`;
  });
  return `/** ${comment} */\nexport interface ${name} {\n${[...new Set(lines)].join('')}}\n`;
}

const text = [
  '// Generated from the C sources by wasm/binding/write-abi.js, in each build. Do not edit.\n',
  '/** An address, signed as WebAssembly returns it: `>>> 0` makes it an offset. */\nexport type Pointer = number;\n',
  writeFunctions(
    'A function that fails returns 0.',
    'Exports',
    'WebAssemblyExportNameAttr',
    String,
  ),
  writeFunctions('What the engine calls.', 'Imports', 'WebAssemblyImportNameAttr', camelCase),
  ...Object.entries(ENUMS).map(writeEnum),
  ...STRUCTS.map(writeStruct),
].join('\n');
if (!existsSync(output) || readFileSync(output, 'utf8') !== text) writeFileSync(output, text);
