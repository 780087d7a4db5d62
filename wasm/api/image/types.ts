// The public types of linnet-onnx/image.
import type { Dimension, Tensor } from '../types.js';

/** Shaped like `ImageData`: rows from the top, with 4 bytes a pixel (RGBA), or 3 (RGB), or 1. */
export interface Pixels {
  width: number;
  height: number;
  data: Uint8ClampedArray | Uint8Array;
}

/** An instance of a global class, or nothing in a program without the DOM's types. */
type Global<Name extends string> = Name extends unknown
  ? typeof globalThis extends Record<Name, { prototype: infer Instance }>
    ? Instance
    : never
  : never;

export type Picture =
  | Pixels
  | Global<'ImageBitmap' | 'OffscreenCanvas' | 'VideoFrame' | 'SVGImageElement'>
  | Global<'HTMLCanvasElement' | 'HTMLImageElement' | 'HTMLVideoElement'>;

/** `ImageData`, or where there is no such class, an object with its fields. */
export type Image = [Global<'ImageData'>] extends [never]
  ? Pixels & { data: Uint8ClampedArray }
  : Global<'ImageData'>;

/** In the picture's own pixels. */
export interface Rectangle {
  x: number;
  y: number;
  width: number;
  height: number;
}

/** A grey from 0 to 255, three such for red, green and blue, or `#rrggbb`. */
export type Color = number | readonly number[] | 'white' | 'black' | `#${string}`;

export type ImageType = 'float32' | 'float16' | 'float64' | 'uint8' | 'int8' | 'int32';

/** How a tensor holds a picture. */
export interface Encoding {
  /** Channels before or after height and width, for dims that could be read either way. */
  layout?: 'nchw' | 'nhwc';
  order?: 'rgb' | 'bgr';
  /** An element is `(byte / 255 - mean) / std`. One number, or one for each of the tensor's channels. */
  mean?: number | readonly number[];
  std?: number | readonly number[];
}

export interface FromImageOptions<Type extends ImageType = ImageType> extends Encoding {
  /** An input's declared dims will do: a free height or width is the picture's own. */
  dims?: readonly Dimension[] | null;
  fit?: 'stretch' | 'cover' | 'contain';
  /** The part of the picture to use. What lies outside the picture is transparent. */
  crop?: Rectangle;
  type?: Type;
  /** What shows through transparency. White, unless there is a fourth channel to hold it. */
  background?: Color;
  /** The bars that `contain` leaves. By default `background` if that is given, else black. */
  padding?: Color;
}

export interface ToImageOptions extends Encoding {
  /** Draws one channel as the opacity of this colour, in place of grey. */
  color?: Color;
}

export interface ImageTensor<Type extends ImageType = ImageType> extends Tensor<Type> {
  /** The rectangle of the picture that the tensor spans, bars included. It maps boxes back. */
  region: Rectangle;
}
