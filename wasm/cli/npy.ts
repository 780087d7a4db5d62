// NumPy's .npy format: a magic string, a version, the size of a header, the header, the elements.
import { countOf, ELEMENT_TYPES } from '../api/elements.js';
import { fail } from '../api/error.js';
import type { Tensor, TensorType } from '../api/types.js';

const MAGIC = '\x93NUMPY';
const ALIGNMENT = 64;

// A kind of number, and its size in bytes.
const DTYPES: Partial<Record<TensorType, string>> = {
  bool: 'b1',
  int8: 'i1',
  int16: 'i2',
  int32: 'i4',
  int64: 'i8',
  uint8: 'u1',
  uint16: 'u2',
  uint32: 'u4',
  uint64: 'u8',
  float16: 'f2',
  float32: 'f4',
  float64: 'f8',
  complex64: 'c8',
  complex128: 'c16',
};

function refuse(reason: string): never {
  return fail('INVALID_INPUT', reason);
}

/** Puts elements that are stored with the first axis fastest in row-major order. */
function fromColumnMajor(bytes: Uint8Array, dims: number[], size: number): Uint8Array {
  const result = new Uint8Array(bytes.length);
  for (let from = 0; from * size < bytes.length; from++) {
    let [to, rest] = [0, from];
    for (const dim of dims) [to, rest] = [to * dim + (rest % dim), Math.floor(rest / dim)];
    result.set(bytes.subarray(from * size, (from + 1) * size), to * size);
  }
  return result;
}

export function readNpy(file: Buffer): Tensor {
  if (file.length < 12 || file.toString('latin1', 0, 6) !== MAGIC) refuse('not a .npy file');
  const headerEnd = file[6] === 1 ? 10 + file.readUInt16LE(8) : 12 + file.readUInt32LE(8);
  const header = file.toString('latin1', 0, headerEnd);
  const dtype = /'descr': *'(.*?)'/.exec(header)?.[1];
  const shape = /'shape': *\((.*?)\)/.exec(header)?.[1];
  if (!dtype || shape === undefined) refuse('its header gives no plain dtype and shape');

  const type = ELEMENT_TYPES.find(({ name }) => DTYPES[name] === dtype.replace(/^[<|]/, ''));
  if (!type) refuse(`dtype ${dtype} is not supported: use little-endian numbers, or JSON`);
  const dims = (shape.match(/\d+/g) ?? []).map(Number);
  const [count, size] = [countOf(dims), Number(dtype.slice(2))];
  const stored = file.subarray(headerEnd);
  if (stored.length !== count * size) {
    refuse(`it has ${stored.length} bytes of data, but shape (${shape}) needs ${count * size}`);
  }
  const isColumnMajor = /'fortran_order': *True/.test(header);
  const { buffer } = isColumnMajor ? fromColumnMajor(stored, dims, size) : new Uint8Array(stored);
  return { type: type.name, dims, data: new type.array(buffer, 0, count * type.width) as never };
}

/** Undefined for a type that has no dtype here. */
export function writeNpy({ type, dims, data }: Tensor): Buffer | undefined {
  if (!DTYPES[type] || Array.isArray(data)) return undefined;
  const shape = dims.map((dim) => `${dim},`).join('');
  const header = `{'descr': '<${DTYPES[type]}', 'fortran_order': False, 'shape': (${shape})}`;
  const text = `${MAGIC}\x01\0\0\0${header}`;
  const end = Math.ceil((text.length + 1) / ALIGNMENT) * ALIGNMENT;
  const start = Buffer.from(`${text.padEnd(end - 1)}\n`, 'latin1');
  start.writeUInt16LE(end - 10, 8);
  return Buffer.concat([start, new Uint8Array(data.buffer, data.byteOffset, data.byteLength)]);
}
