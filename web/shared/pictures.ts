export const decodePicture = (source: ImageBitmapSource): Promise<ImageBitmap> =>
  createImageBitmap(source).catch(() =>
    Promise.reject(new Error('This browser cannot read that file as a picture.')),
  );

export const newCanvas = (width: number, height: number) =>
  new OffscreenCanvas(width, height).getContext('2d') as OffscreenCanvasRenderingContext2D;
