// Recognises, by their first bytes, the files that are often loaded by mistake in place of a model
// or its weights, such as an HTML error page or a Git LFS pointer. The error can then say what the
// file is.
//
// biome-ignore-all lint/suspicious/noControlCharactersInRegex: these match bytes

/** How much of a file's start tells what it is. */
export const HEAD_SIZE = 64;

type Signatures = [RegExp, string][];

const HTML = 'an HTML page; check the URL, and that the server has the file';

/** These are too long for raw weights to begin with by chance. */
export const NOT_WEIGHTS: Signatures = [
  [/^(\xef\xbb\xbf)?\s*<(!doctype html|html[ >])/i, HTML],
  [/^version https:\/\/git-lfs/, 'a Git LFS pointer; fetch the file itself with `git lfs pull`'],
];

/** These are short, so they are tried only on a file that the engine has failed to parse. */
export const NOT_MODELS: Signatures = [
  ...NOT_WEIGHTS,
  [/^$/, 'empty'],
  [/^(\xef\xbb\xbf)?\s*<[!?a-z]/i, HTML],
  [/^\x1f\x8b/, 'compressed with gzip; decompress it first'],
  [/^PK\x03\x04/, 'a zip archive, such as a PyTorch checkpoint; unpack it or export it to ONNX'],
  [/^.{4}\0{4}\{/s, 'a safetensors file, which holds weights but no graph; export it to ONNX'],
  [/^.{4}TFL3/s, 'a TFLite model; convert it to ONNX'],
  [/^.{4}ORTM/s, "in onnxruntime's .ort format; use the .onnx file that it was made from"],
  [/^GGUF/, 'a GGUF model; export it to ONNX'],
  [/^\s*[{[]\s*["{]/, "JSON, such as a server's error or a configuration"],
];

/** What a file is, if its first bytes say. */
export function recognise(head: Iterable<number>, signatures: Signatures): string | undefined {
  const text = String.fromCharCode(...head);
  return signatures.find(([signature]) => signature.test(text))?.[1];
}
