// Reads and writes NumPy's .npy format. A file is a magic string, a version, the header's size, a
// header that gives the dtype and shape as a Python dict, and then the elements.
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

/** NumPy's strings are UTF-32, padded with zeros to `size` bytes each. */
function stringsOf(buffer: ArrayBufferLike, count: number, size: number): string[] {
  return Array.from({ length: count }, (_, index) => {
    const codes = new Uint32Array(buffer, index * size, size / 4);
    return Array.from(codes, (code) => String.fromCodePoint(code))
      .join('')
      .replace(/\0+$/, '');
  });
}

/** The demo's pages read with this too. `wanted` is the type of the input that the array is for. */
export function readNpy(file: Uint8Array, wanted: string | null): Tensor {
  const text = (end: number) => new TextDecoder('latin1').decode(file.subarray(1, end));
  if (file.length < 12 || file[0] !== 0x93 || text(6) !== MAGIC.slice(1)) refuse('not a .npy file');
  const view = new DataView(file.buffer, file.byteOffset);
  const headerEnd = file[6] === 1 ? 10 + view.getUint16(8, true) : 12 + view.getUint32(8, true);
  if (headerEnd > file.length) refuse('it is cut off in its header');
  const header = text(headerEnd);
  const dtype = /['"]descr['"]: *['"](.*?)['"]/.exec(header)?.[1];
  const shape = /['"]shape['"]: *\((.*?)\)/.exec(header)?.[1];
  if (!dtype || shape === undefined) refuse('its header gives no plain dtype and shape');

  const isText = /^<U\d+$/.test(dtype);
  const code = dtype.replace(/^[<|]/, '');
  const type = ELEMENT_TYPES.find(({ name }) =>
    isText ? name === 'string' : DTYPES[name] === code,
  );
  if (!type) refuse(`dtype ${dtype} is not supported: use little-endian numbers or strings`);
  const kindOf = (name: string) => /complex|string/.exec(name)?.[0];
  if (wanted && kindOf(wanted) !== kindOf(type.name)) {
    refuse(`it holds ${type.name} values, and the input takes ${wanted}`);
  }
  const dims = (shape.match(/\d+/g) ?? []).map(Number);
  const [count, size] = [countOf(dims), Number(dtype.slice(2)) * (isText ? 4 : 1)];
  const stored = file.subarray(headerEnd);
  if (stored.length !== count * size) {
    const cause = stored.length < count * size ? ', so it is cut off' : '';
    refuse(
      `it has ${stored.length} bytes of data, but shape (${shape}) needs ${count * size}${cause}`,
    );
  }
  const isColumnMajor = /['"]fortran_order['"]: *True/.test(header);
  const { buffer } = isColumnMajor ? fromColumnMajor(stored, dims, size) : new Uint8Array(stored);
  const data = isText
    ? stringsOf(buffer, count, size)
    : new type.array(buffer, 0, count * type.width);
  return { type: type.name, dims, data: data as never };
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
