// The site's own models, and made-up values for the inputs of any model.
import type { Dimension, TensorFeed, TensorType, ValueInfo } from 'linnet-onnx';

export interface Sample {
  title: string;
  file: string;
  /** Typical dims, by input. */
  dims: Record<string, number[]>;
  /** For inputs that random numbers do not suit. */
  values?: Record<string, number>;
  /** The playground feeds it the sample picture. */
  takesPicture?: boolean;
}

const SENTENCE = [1, 64];

export const SAMPLES: Sample[] = [
  {
    title: 'Text recognition (PaddleOCR)',
    file: 'ocr-recognize.onnx',
    dims: { x: [1, 3, 48, 320] },
  },
  {
    title: 'Text detection (PaddleOCR)',
    file: 'ocr-detect.onnx',
    dims: { x: [1, 3, 480, 640] },
    takesPicture: true,
  },
  {
    title: 'Sentence embedding (MiniLM)',
    file: 'minilm.onnx',
    dims: { input_ids: SENTENCE, attention_mask: SENTENCE, token_type_ids: SENTENCE },
  },
  {
    title: 'Voice activity (Silero)',
    file: 'silero-vad.onnx',
    dims: { input: [1, 576], state: [2, 1, 128] },
    values: { sr: 16000 },
  },
];

/** Exporters write -1 and 0 for sizes that they do not know. */
export const isFixed = (dim: Dimension): dim is number => typeof dim === 'number' && dim > 0;

/** The sample's dims, or a guess: one item in a batch, a small picture or a short sequence. */
export function typicalDims({ name, dims }: ValueInfo, sample?: Sample): number[] {
  const guess = (axis: number) => (axis === 0 ? 1 : dims?.length === 4 && axis > 1 ? 224 : 16);
  return sample?.dims[name] ?? dims?.map((dim, axis) => (isFixed(dim) ? dim : guess(axis))) ?? [1];
}

export type Fill = 'Random' | 'Zeros' | 'Ones';

/** Whole numbers are mostly indices and masks, which random values would break. */
export function typicalFill({ name, type }: ValueInfo): Fill {
  if (!type || type.includes('float')) return 'Random';
  return name.includes('mask') ? 'Ones' : 'Zeros';
}

const ARRAYS = {
  float16: globalThis.Float16Array,
  float32: Float32Array,
  float64: Float64Array,
  int8: Int8Array,
  int16: Int16Array,
  int32: Int32Array,
  int64: BigInt64Array,
  uint8: Uint8Array,
  uint16: Uint16Array,
  uint32: Uint32Array,
  uint64: BigUint64Array,
  bool: Uint8Array,
};

const MAX_ELEMENTS = 2 ** 27;

export function countElements(dims: readonly number[]): number {
  const count = dims.reduce((product, dim) => product * dim, 1);
  if (count > MAX_ELEMENTS) throw new Error(`[${dims.join(', ')}] is too large for this page.`);
  return count;
}

/** A tensor for `input`. Types without an array of their own are left for Linnet to convert. */
export function generate(input: ValueInfo, dims: number[], fill: Fill | number): TensorFeed {
  const type = (input.type ?? 'float32') as TensorType;
  const count = countElements(dims) * (type.startsWith('complex') ? 2 : 1);
  const next = (): number => {
    if (fill !== 'Random') return fill === 'Zeros' ? 0 : fill === 'Ones' ? 1 : fill;
    return /int|bool/.test(type) ? Math.round(Math.random()) : 2 * Math.random() - 1;
  };
  if (type === 'string') return { dims, data: Array.from({ length: count }, () => `${next()}`) };
  const data = new (ARRAYS[type as keyof typeof ARRAYS] ?? Float32Array)(count);
  const isBig = data instanceof BigInt64Array || data instanceof BigUint64Array;
  for (let i = 0; i < count; i++) data[i] = isBig ? BigInt(next()) : next();
  return { type, dims, data };
}
