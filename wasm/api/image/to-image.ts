// toImage: turns a model's output tensor into RGBA pixels that a canvas can draw. It converts the
// elements to float32, undoes each channel's normalisation, and clamps the results to bytes.
import { toFloat32 } from '../run/to-float32.js';
import type { MaybeKeptTensor, Tensor } from '../types.js';
import { bytesOfColor, channelsOf, layoutOf, refuse } from './encoding.js';
import type { Image, ToImageOptions } from './types.js';

/** Undoes `fromImage`, given the same options. One channel is a mask, drawn in grey or `color`. */
export function toImage(tensor: Tensor | MaybeKeptTensor, options: ToImageOptions = {}): Image {
  if (!ArrayBuffer.isView(tensor?.data))
    refuse('tensor', '{ type, dims, data } of numbers', tensor);
  const { channels, height, width, channelStep, pixelStep } = layoutOf(tensor.dims, options);
  const values = toFloat32(tensor);
  const pixels = height * width;
  if (values.length !== channels * pixels) {
    refuse('tensor', `${channels * pixels} elements for its dims`, values.length);
  }
  const color = options.color === undefined ? undefined : bytesOfColor('color', options.color);
  if (color && channels > 1) refuse('dims', 'one channel to draw in a color', tensor.dims);

  const data = new Uint8ClampedArray(4 * pixels).fill(255);
  color?.forEach((value, byte) => {
    for (let at = byte; at < data.length; at += 4) data[at] = value;
  });
  channelsOf(channels, tensor.type ?? 'float32', options).forEach(
    ({ byte, mean, std }, channel) => {
      for (const place of channels > 1 ? [byte] : color ? [3] : [0, 1, 2]) {
        for (
          let pixel = 0, from = channel * channelStep;
          pixel < pixels;
          pixel++, from += pixelStep
        ) {
          data[4 * pixel + place] = 255 * ((values[from] as number) * std + mean);
        }
      }
    },
  );
  return globalThis.ImageData
    ? new ImageData(data, width, height)
    : ({ data, width, height } as Image);
}
