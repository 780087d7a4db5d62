// Shows a picture to a vision encoder, and spells the tokens that stand for it in a prompt.
import type { Tokenizer } from '@huggingface/tokenizers';
import type { Media } from 'linnet-onnx/generate';
import { fromImage } from 'linnet-onnx/image';
import type { AsyncModel, Feeds, Tensor } from 'linnet-onnx/worker';

/** As much of preprocessor_config.json as is needed. */
export interface Preprocessing {
  image_mean?: number[];
  image_std?: number[];
  max_image_size?: { longest_edge?: number };
  size?: { height?: number };
  patch_size?: number;
  merge_size?: number;
  temporal_patch_size?: number;
}

export interface Eyes {
  encoder: AsyncModel;
  preprocessing: Preprocessing;
  spelling: Spelling;
}

/** What a chat template writes for a picture, and what replaces that: a token for each row. */
type Spelling = [mark: string, before: string, token: string, after: string];

const SPELLINGS: Spelling[] = [
  ['<image>', '<fake_token_around_image><global-img>', '<image>', '<fake_token_around_image>'],
  ['<start_of_image>', '\n\n<start_of_image>', '<image_soft_token>', '<end_of_image>\n\n'],
  ['<|image_pad|>', '', '<|image_pad|>', ''],
  ['<image>', '', '<image>', ''],
];

/** SmolVLM's, Gemma 3's, Qwen's or LLaVA's: the first whose tokens the tokenizer has. */
export function spellingFor(tokenizer: Tokenizer): Spelling | undefined {
  const isKnown = (token: string) => tokenizer.token_to_id(token) !== undefined;
  return SPELLINGS.find((parts) => parts.join('').match(/<.*?>/g)?.every(isKnown));
}

/** A picture's features, and the text that takes the place of the template's mark. */
export interface Seen extends Media {
  text: string;
}

/** Qwen's encoders take a picture of any shape. About this many tokens keep a reply quick. */
const GRID_TOKENS = 256;

/** Qwen's input: a row for each patch, ordered so that those of one token are together. */
export function patchesOf(
  { data, dims }: Tensor<'float32'>,
  size: number,
  merge: number,
  frames: number,
) {
  const [, channels = 0, height = 0, width = 0] = dims;
  const side = size * merge;
  const rowLength = channels * frames * size * size;
  const patches = Float32Array.from({ length: data.length * frames }, (_, at) => {
    const [patch, within] = [Math.floor(at / rowLength), at % rowLength];
    const token = Math.floor(patch / merge ** 2);
    const top =
      Math.floor(token / (width / side)) * side + (Math.floor(patch / merge) % merge) * size;
    const left = (token % (width / side)) * side + (patch % merge) * size;
    const channel = Math.floor(within / (frames * size * size));
    const [y, x] = [top + (Math.floor(within / size) % size), left + (within % size)];
    return data[(channel * height + y) * width + x] as number;
  });
  return { data: patches, dims: [patches.length / rowLength, rowLength] };
}

function feedsFor({ encoder, preprocessing }: Eyes, picture: ImageBitmap): [Feeds, number[]?] {
  const { image_mean: mean = 0.5, image_std: std = 0.5, max_image_size, size } = preprocessing;
  const inputNamed = (pattern: RegExp) => encoder.inputs.find(({ name }) => pattern.test(name));
  const grid = inputNamed(/grid_thw/);
  if (grid) {
    const { patch_size = 14, merge_size = 2, temporal_patch_size = 2 } = preprocessing;
    const scale = Math.sqrt(GRID_TOKENS / (picture.width * picture.height));
    const tokens = [picture.height, picture.width].map((side) =>
      Math.min(Math.ceil(side * scale), GRID_TOKENS),
    );
    const dims = [1, 3, ...tokens.map((count) => count * patch_size * merge_size)];
    const pixels = fromImage(picture, { dims, mean, std }) as Tensor<'float32'>;
    const pixel_values = patchesOf(pixels, patch_size, merge_size, temporal_patch_size);
    const patches = [[1, ...tokens.map((count) => count * merge_size)]];
    return [{ pixel_values, [grid.name]: patches }, [1, ...tokens]];
  }
  // The others are shown one square tile.
  const declared = inputNamed(/^pixel_values$/)?.dims ?? [];
  const side = Number(declared.at(-1)) || (max_image_size?.longest_edge ?? size?.height ?? 512);
  const { data } = fromImage(picture, { dims: [1, 3, side, side], mean, std });
  const tiles = declared.length === 5 ? [1, 1] : [1];
  const mask = { dims: [...tiles, side, side], data: new Uint8Array(side * side).fill(1) };
  const pixel_values = { dims: [...tiles, 3, side, side], data };
  return [{ pixel_values, pixel_attention_mask: inputNamed(/^pixel_attention_mask$/) && mask }];
}

export async function see(
  eyes: Eyes,
  tokenizer: Tokenizer,
  picture: ImageBitmap,
  signal: AbortSignal,
): Promise<Seen> {
  const [feeds, grid] = feedsFor(eyes, picture);
  const outputs = await eyes.encoder.run(feeds, { signal });
  const features = (outputs.image_features ?? Object.values(outputs)[0]) as Tensor;
  const [, before, token, after] = eyes.spelling;
  const rows = features.data.length / (features.dims.at(-1) as number);
  const text = before + token.repeat(rows) + after;
  return { token: tokenizer.token_to_id(token) as number, features, grid, text };
}
