import { newCanvas } from './pictures.ts';

/** The site's sample picture: a notice, with one line at a slant. */
export function drawNotice(): OffscreenCanvas {
  const context = newCanvas(640, 448);
  const paint = (colour: string, ...rectangle: [number, number, number, number]) => {
    context.fillStyle = colour;
    context.fillRect(...rectangle);
  };
  const write = (text: string, font: string, colour: string, x: number, y: number) => {
    context.font = font;
    context.fillStyle = colour;
    context.fillText(text, x, y);
  };

  paint('#f4ecd9', 0, 0, 640, 448);
  paint('#24473c', 0, 0, 640, 128);
  write('Dawn Chorus Walk', 'bold 52px Georgia, serif', '#f4ecd9', 44, 84);
  const lines = [
    'Sunday 12 May at 5:30',
    'Meet at the old mill gate',
    'Bring boots and binoculars',
  ];
  lines.forEach((line, index) => {
    write(line, '30px Arial, sans-serif', '#2b2a26', 46, 192 + 56 * index);
  });
  context.translate(372, 364);
  context.rotate(-0.14);
  paint('#e9b949', 0, 0, 226, 62);
  write('Free entry', 'bold 32px Arial, sans-serif', '#2b2a26', 34, 42);
  return context.canvas;
}
