// Parses a number for the engine's Cast from strings. It accepts the forms of C's strtod, as
// onnxruntime does: decimal, hexadecimal, infinity and NaN.
const DECIMAL = /^[+-]?(\d+(\.\d*)?|\.\d+)(e[+-]?\d+)?$/i;
const HEXADECIMAL = /^[+-]?0x(?=\.?[\da-f])([\da-f]{0,99})(?:\.([\da-f]{0,99}))?(?:p([+-]?\d+))?$/i;

export function parseNumber(padded: string): number | undefined {
  const text = padded.trim();
  if (DECIMAL.test(text)) return Number(text);
  const sign = text[0] === '-' ? -1 : 1;
  if (/^[+-]?inf(inity)?$/i.test(text)) return sign * Infinity;
  if (/^[+-]?nan(\(\w*\))?$/i.test(text)) return NaN;
  const [, whole, fraction = '', exponent = 0] = HEXADECIMAL.exec(text) ?? [];
  if (whole === undefined) return undefined;
  const digits = Number(`0x${whole}${fraction}`) / 16 ** fraction.length;
  return sign * (digits && digits * 2 ** Number(exponent));
}
