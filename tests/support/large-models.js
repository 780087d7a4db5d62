// The benchmark's second set, described as in tests/models.json. A model comes from a Hugging Face
// `repository`, or from `create()`, which resolves to a path in the cache. One whose run yields
// `tokens` is also reported in tokens a second.

const filled = (type, dims, fill, rest) => ({ type, dims, fill, ...rest });

const miniLm = (name, file, tolerance) => ({
  name: `minilm-${name}`,
  repository: 'Xenova/all-MiniLM-L6-v2',
  path: `onnx/${file}.onnx`,
  tolerance,
  feed: {
    input_ids: filled('int64', [1, 128], 'tokens', { min: 1000, max: 30000 }),
    attention_mask: filled('int64', [1, 128], 'ones'),
    token_type_ids: filled('int64', [1, 128], 'zeros'),
  },
});

export const largeModels = [
  miniLm('float32', 'model', 0.001),
  miniLm('int8', 'model_quantized', 0.25),
  miniLm('4-bit', 'model_q4', 0.001),
];
