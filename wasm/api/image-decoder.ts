// Implements ONNX's ImageDecoder operator in JavaScript, so that the engine needs no image codecs.
// A browser decodes with createImageBitmap and a canvas, and Node with ImageMagick's wasm build, an
// optional package. Only a model that has the operator loads this file.
import type * as Magick from '@imagemagick/magick-wasm';
import { fail, messageOf } from './error.js';
import { builtin } from './host.js';
import type { Operator, Tensor } from './types.js';

interface Pixels {
  width: number;
  height: number;
  rgba: ArrayLike<number>;
}

/** Gives nothing for a damaged file. */
type Decoder = (
  bytes: Uint8Array,
  format: Format,
) => Pixels | undefined | Promise<Pixels | undefined>;

/**
 * The magic bytes of each format that the operator specifies, in hexadecimal. A file in any other
 * format never reaches a decoder.
 */
const SIGNATURES = {
  BMP: /^424d/,
  JPEG: /^ffd8ff/,
  PNG: /^89504e47/,
  WEBP: /^52494646.{8}57454250/,
  TIFF: /^49492a00|^4d4d002a/,
  JP2: /^0000000c6a502020/,
  J2K: /^ff4fff51/,
  PNM: /^503[1-6]/,
};
type Format = keyof typeof SIGNATURES;

const IN_EVERY_BROWSER: Format[] = ['BMP', 'JPEG', 'PNG', 'WEBP'];
const LIBRARY = '@imagemagick/magick-wasm';

function formatOf(bytes: Uint8Array): Format | undefined {
  const head = Array.from(bytes.subarray(0, 12), (byte) => byte.toString(16).padStart(2, '0'));
  return (Object.keys(SIGNATURES) as Format[]).find((name) => SIGNATURES[name].test(head.join('')));
}

/**
 * A copy of the file in which no decoder finds EXIF data. Browsers turn a picture as its EXIF says,
 * whatever `imageOrientation` is given, but ONNX's reference leaves the pixels as they are stored.
 */
function withoutExif(file: Uint8Array, format: Format): Uint8Array {
  const bytes = new Uint8Array(file);
  const view = new DataView(bytes.buffer);
  const nameAt = (at: number) => String.fromCharCode(...bytes.subarray(at, at + 4));
  if (format === 'JPEG') {
    const [APP1, COMMENT, START_OF_SCAN] = [0xe1, 0xfe, 0xda];
    for (let at = 2; at + 4 <= bytes.length; ) {
      const marker = bytes[at] === 0xff ? (bytes[at + 1] as number) : 0;
      if (marker === START_OF_SCAN) break;
      if (marker === APP1) bytes[at + 1] = COMMENT;
      // Decoders skip stray bytes, padding, and the markers that have no length.
      const hasLength = marker >= 0xc0 && marker < 0xff && (marker < 0xd0 || marker > 0xd9);
      at += hasLength ? 2 + view.getUint16(at + 2) : 1;
    }
  } else if (format === 'PNG') {
    // A chunk's checksum covers its name, so the chunk is cut out instead of being renamed.
    let kept = 8;
    for (let at = kept, end = 0; at + 8 <= bytes.length; at = end) {
      end = Math.min(at + 12 + view.getUint32(at), bytes.length);
      if (nameAt(at + 4) === 'eXIf') continue;
      bytes.copyWithin(kept, at, end);
      kept += end - at;
    }
    return bytes.subarray(0, kept);
  } else if (format === 'WEBP') {
    for (let at = 12; at + 8 <= bytes.length; ) {
      if (nameAt(at) === 'EXIF') bytes.fill(0x20, at + 1, at + 4);
      at += 8 + 2 * Math.ceil(view.getUint32(at + 4, true) / 2);
    }
  }
  return bytes;
}

const decodeInBrowser: Decoder = async (bytes, format) => {
  const blob = new Blob([withoutExif(bytes, format) as BlobPart]);
  const bitmap = await createImageBitmap(blob, { colorSpaceConversion: 'none' }).catch(() => {
    if (!IN_EVERY_BROWSER.includes(format)) throw new Error(`this browser cannot decode ${format}`);
  });
  if (!bitmap) return undefined;
  const { width, height } = bitmap;
  const canvas = new OffscreenCanvas(width, height);
  const context = canvas.getContext('2d', { willReadFrequently: true });
  context?.drawImage(bitmap, 0, 0);
  bitmap.close();
  if (!context) throw new Error(`no canvas can hold ${width} by ${height} pixels`);
  return { width, height, rgba: context.getImageData(0, 0, width, height).data };
};

async function loadLibrary(): Promise<Decoder> {
  if (!builtin) throw new Error('this host has neither createImageBitmap nor modules of Node');
  // Bundlers do not follow this, so no page is sent the library.
  const load = builtin('node:module').createRequire(import.meta.url);
  const magick: typeof Magick = load(LIBRARY);
  await magick.initializeImageMagick(
    builtin('node:fs').readFileSync(load.resolve(`${LIBRARY}/magick.wasm`)),
  );
  return (bytes, format) => {
    try {
      return magick.ImageMagick.read(bytes, format, (image) => {
        // A TIFF's orientation is part of its format, and the reference follows it.
        if (format === 'TIFF') image.autoOrient();
        const { width, height } = image;
        if (image.colorSpace === magick.ColorSpace.CMYK) image.colorSpace = magick.ColorSpace.sRGB;
        const rgba = image.getPixels((pixels) => pixels.toByteArray(0, 0, width, height, 'RGBA'));
        return { width, height, rgba: rgba as Uint8Array };
      });
    } catch (error) {
      // It has not said that the file is damaged if it ran out of memory.
      if (!(error instanceof magick.MagickError) || /memory|resource/i.test(error.message))
        throw error;
      return undefined;
    }
  };
}

function toTensor(pixels: Pixels | undefined, pixelFormat: unknown): Tensor<'uint8'> {
  const { width = 0, height = 0, rgba = [] } = pixels ?? {};
  const channels = pixelFormat === 'Grayscale' ? 1 : 3;
  const redAt = pixelFormat === 'BGR' ? 2 : 0;
  const data = new Uint8Array(width * height * channels);
  for (let from = 0, to = 0; to < data.length; from += 4, to += channels) {
    const red = rgba[from] as number;
    const green = rgba[from + 1] as number;
    const blue = rgba[from + 2] as number;
    if (channels === 1) {
      // The weights of ITU-R BT.601, in 65,536ths.
      data[to] = (19595 * red + 38470 * green + 7471 * blue + 32768) >> 16;
    } else {
      data[to + redAt] = red;
      data[to + 1] = green;
      data[to + 2 - redAt] = blue;
    }
  }
  return { type: 'uint8', dims: [height, width, channels], data };
}

let library: Promise<Decoder> | undefined;

export async function createImageDecoder(): Promise<Operator> {
  let decode = decodeInBrowser;
  if (!globalThis.createImageBitmap || !globalThis.OffscreenCanvas) {
    library ??= loadLibrary();
    decode = await library.catch((error) => {
      const advice = `ImageDecoder needs a package here: run \`npm install ${LIBRARY}\``;
      return fail('UNSUPPORTED', `${advice} (${messageOf(error).split('\n')[0]})`, error);
    });
  }
  return ([file], { pixel_format: pixelFormat = 'RGB' }) => {
    if (file?.type !== 'uint8') throw new Error(`expected a file of uint8, but got ${file?.type}`);
    if (!['RGB', 'BGR', 'Grayscale'].includes(pixelFormat as string)) {
      throw new Error(`pixel_format is ${pixelFormat}, expected RGB, BGR or Grayscale`);
    }
    const bytes = file.data as Uint8Array;
    const format = formatOf(bytes);
    // As ONNX specifies, what cannot be decoded is an empty picture.
    const pixels = format && decode(bytes, format);
    const finish = (decoded?: Pixels) => [toTensor(decoded, pixelFormat)];
    return pixels instanceof Promise ? pixels.then(finish) : finish(pixels);
  };
}
