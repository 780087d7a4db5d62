// What an input's controls start at: real values for the site's own models, and a guess for others.
import type { Dimension, ValueInfo } from 'linnet-onnx';
import type { Settings } from './feeds.ts';

export interface Sample {
  title: string;
  file: string;
  /** By input, where the guess will not do. */
  presets: Record<string, Partial<Settings>>;
}

const PADDLE = { kind: 'Sample picture', range: '-1 to 1', order: 'BGR' } as const;

/** "Linnets gather in flocks on winter fields." */
const SENTENCE = [101, 11409, 22781, 8587, 1999, 19311, 2015, 2006, 3467, 4249, 1012, 102];

export const SAMPLES: Sample[] = [
  {
    title: 'Text recognition (PaddleOCR)',
    file: 'ocr-recognize.onnx',
    presets: {
      x: { ...PADDLE, dims: [1, 3, 48, 320], crop: { x: 36, y: 154, width: 373, height: 56 } },
    },
  },
  {
    title: 'Text detection (PaddleOCR)',
    file: 'ocr-detect.onnx',
    presets: { x: { ...PADDLE, dims: [1, 3, 480, 640] } },
  },
  {
    title: 'Sentence embedding (MiniLM)',
    file: 'minilm.onnx',
    presets: {
      input_ids: { kind: 'Typed', text: SENTENCE.join(', '), dims: [1, SENTENCE.length] },
    },
  },
  { title: 'Voice activity (Silero)', file: 'silero-vad.onnx', presets: {} },
];

/** Exporters write -1 and 0 for sizes that they do not know. */
export const isFixed = (dim?: Dimension): dim is number => typeof dim === 'number' && dim > 0;

/** Whether an input's declaration admits these dims. */
export const allows = ({ dims: declared }: ValueInfo, dims: number[]): boolean =>
  !declared ||
  (declared.length === dims.length &&
    declared.every((dim, axis) => !isFixed(dim) || dim === dims[axis]));

/** Some exporters call every unknown size "?", which does not make them equal. */
export const isSymbol = (dim?: Dimension): dim is string =>
  typeof dim === 'string' && /\w/.test(dim);

const isRate = ({ name }: ValueInfo) => /^(sr|sampl(e|ing)_?rate)$/i.test(name);

/** `all` are the model's inputs. Sound beside its rate is taken to be one frame of a stream. */
export function guess(input: ValueInfo, all: ValueInfo[]): Settings {
  const { name, type, dims: declared } = input;
  const rank = declared?.length ?? 1;
  const isFloat = !type || type.includes('float');
  const isFrame = name === 'input' && all.some(isRate);
  const isSound =
    isFloat && (isFrame || /audio|wav|pcm|speech|signal|samples|input_values/i.test(name));
  const batchAxis = declared?.findIndex((dim) => !isFixed(dim) || dim === 1);

  function sizeOf(axis: number): number {
    if (isSound && axis === rank - 1 && rank < 3) return isFrame ? 576 : 16000;
    if (axis === batchAxis && (axis === 0 || rank === 3)) return 1;
    if (name === 'input_features' && rank === 3) return axis === 1 ? 80 : 3000; // as in Whisper
    if (rank !== 4) return 16;
    return axis === 1 && !isFixed(declared?.[3]) ? 3 : 224;
  }

  function kindOf(): Settings['kind'] {
    if (type?.includes('<') || type === 'string' || isRate(input)) return 'Typed';
    if (isSound && rank < 3) return 'Sample speech';
    // Whole numbers are mostly indices, which random values would break.
    return name.includes('mask') ? 'Ones' : isFloat && !name.includes('state') ? 'Random' : 'Zeros';
  }

  return {
    kind: kindOf(),
    dims: declared?.map((dim, axis) => (isFixed(dim) ? dim : sizeOf(axis))) ?? [1],
    text: isRate(input) ? '16000' : type === 'string' ? 'hello' : '',
    range: type?.includes('int') ? '0 to 255' : '0 to 1',
    order: 'RGB',
    layout: 'Automatic',
    pictureDims: '',
  };
}
