import { fromImage } from 'linnet-onnx/image';

/** `createImageBitmap` takes no SVG file, but an image element does. */
async function drawSvg(file: Blob, leastSide: number): Promise<ImageBitmap> {
  const image = new Image();
  image.src = `data:image/svg+xml,${encodeURIComponent(await file.text())}`;
  await image.decode();
  const [width, height] = [image.naturalWidth || 300, image.naturalHeight || 150];
  const scale = Math.max(1, leastSide / Math.max(width, height));
  const context = newCanvas(Math.round(width * scale), Math.round(height * scale));
  context.drawImage(image, 0, 0, context.canvas.width, context.canvas.height);
  return context.canvas.transferToImageBitmap();
}

/** An SVG is enlarged until its longer side has `leastSide` pixels. */
export async function decodePicture(
  source: ImageBitmapSource,
  leastSide = 0,
): Promise<ImageBitmap> {
  const isSvg = source instanceof File && /svg/i.test(source.type + source.name.slice(-4));
  return (isSvg ? drawSvg(source, leastSide) : createImageBitmap(source)).catch(() =>
    Promise.reject(new Error('This browser cannot read that file as a picture.')),
  );
}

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
