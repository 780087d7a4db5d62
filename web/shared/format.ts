import type { Dimension } from 'linnet-onnx';

const threeDigits = new Intl.NumberFormat('en', { maximumSignificantDigits: 3 }).format;

export function formatBytes(bytes: number): string {
  if (bytes >= 1e6) return `${threeDigits(bytes / 1e6)} MB`;
  return bytes >= 1e3 ? `${threeDigits(bytes / 1e3)} KB` : `${bytes} bytes`;
}

export const formatTime = (milliseconds: number): string =>
  milliseconds >= 1000
    ? `${threeDigits(milliseconds / 1000)} s`
    : `${threeDigits(milliseconds)} ms`;

export const formatDims = (dims: readonly Dimension[] | null): string =>
  dims ? `[${dims.map((dim) => dim ?? '?').join(', ')}]` : 'of any shape';

/** The fewest digits that give this very float32 back. */
export function formatFloat32(value: number): string {
  const wanted = Math.fround(value);
  if (Number.isSafeInteger(wanted)) return String(wanted);
  const candidates = Array.from({ length: 9 }, (_, index) => Number(wanted.toPrecision(index + 1)));
  return String(candidates.find((candidate) => Math.fround(candidate) === wanted) ?? wanted);
}

export const counted = (count: number, noun: string): string =>
  `${count} ${noun}${count === 1 ? '' : 's'}`;
