import { fromImage } from 'linnet-onnx/image';

export const decodePicture = (source: ImageBitmapSource): Promise<ImageBitmap> =>
  createImageBitmap(source).catch(() =>
    Promise.reject(new Error('This browser cannot read that file as a picture.')),
  );

export const newCanvas = (width: number, height: number) =>
  new OffscreenCanvas(width, height).getContext('2d', {
    willReadFrequently: true,
  }) as OffscreenCanvasRenderingContext2D;

/** For a picture with transparency, the ground that its own colours stand out on. */
export function groundFor(picture: ImageBitmap): 'white' | 'black' | undefined {
  const [height, width] = [picture.height, picture.width].map((side) => Math.min(side, 1024));
  const dims = [height, width, 4] as number[];
  const { data } = fromImage(picture, { dims, layout: 'nhwc' });
  let [lightness, isOpaque] = [0, true];
  for (let at = 0; at < data.length; at += 4) {
    const opacity = data[at + 3] as number;
    isOpaque &&= opacity > 0.98;
    for (let i = 0; i < 3; i++) lightness += opacity * ((data[at + i] as number) - 0.5);
  }
  if (!isOpaque) return lightness > 0 ? 'black' : 'white';
}
