// The nodes that `generate` appends to a model's graph, so that its work on logits, caches and
// embeddings is done by the engine, on the device where they lie.
import type { AddedNode } from '../run/internal.js';
import type { Feeds, KeptTensor, Tensor, TensorFeed } from '../types.js';
import type { TokenLogprob } from './options.js';

/** All that may be added. A binary that is built for certain models includes them for a decoder. */
export const OPERATORS = [
  'CastLike',
  'Concat',
  'Gather',
  'GatherElements',
  'Identity',
  'LastLogits',
  'LengthSwitches',
  'LogSoftmax',
  'Min',
  'Reshape',
  'Sample',
  'SampleOnCpu',
  'ScatterND',
  'Shape',
  'Slice',
  'TopK',
] as const;

export const node = (
  operator: (typeof OPERATORS)[number],
  inputs: string[],
  outputs: string | string[],
  axis?: number,
): AddedNode => ({ operator, inputs, outputs: [outputs].flat(), axis });

export const int32s = (values: ArrayLike<number>, dims = [values.length]): TensorFeed => ({
  dims,
  data: Int32Array.from(values),
});

export const int64s = (values: number[], dims = [values.length]): TensorFeed => ({
  dims,
  data: BigInt64Array.from(values, BigInt),
});

/** Nodes to add to a run, their feeds, and those of their outputs that are wanted. */
export interface Query {
  nodes: AddedNode[];
  feeds?: Feeds;
  outputs?: string[];
  /** For a run that the decoder takes alone: outputs to keep, and those of them to read late. */
  keep?: string[];
  late?: string[];
  /** Is fed in place of the span's ids, which the host does not know yet. */
  idsOnGpu?: KeptTensor;
}

export type Answers = Record<string, Tensor<'float32'>>;

export function combine(...queries: (Query | undefined | false)[]): Query {
  const all = queries.filter((query) => !!query);
  return {
    nodes: all.flatMap(({ nodes }) => nodes),
    feeds: Object.assign({}, ...all.map(({ feeds }) => feeds)),
    outputs: all.flatMap(({ outputs = [] }) => outputs),
  };
}

/** float32 [rows, vocabulary]. The decoder adds it, with a row for each token that is asked about. */
export const LOGITS = 'linnet:logits';
export const TOKEN = 'linnet:token';
export const LOGPROBS = 'linnet:logprobs';
/** Logits or log-probabilities that JavaScript has changed. */
export const CHANGED = 'linnet:changed';

const LOG_SOFTMAX = node('LogSoftmax', [LOGITS], LOGPROBS, -1);

export const ALL_LOGITS: Query = { nodes: [], outputs: [LOGITS] };
export const ALL_LOGPROBS: Query = { nodes: [LOG_SOFTMAX], outputs: [LOGPROBS] };

/** Asks for the log-probability of one token in each row, which comes under `logprobOf(tokens)`. */
export const logprobQuery = (tokens: string): Query => ({
  nodes: [LOG_SOFTMAX, node('GatherElements', [LOGPROBS, tokens], logprobOf(tokens), -1)],
  outputs: [logprobOf(tokens)],
});

export const logprobOf = (tokens: string): string => `${tokens}:logprob`;

type Scores = typeof LOGPROBS | typeof CHANGED;

/** Asks for the `count` highest scores of each row, or for all if the vocabulary is smaller. */
export function topQuery(scores: Scores, count: number): Query {
  const own = (name: string) => `${scores}:${name}`;
  const outputs = [own('top'), own('top tokens')];
  return {
    nodes: [
      ...(scores === LOGPROBS ? [LOG_SOFTMAX] : []),
      node('Shape', [scores], own('shape')),
      node('Gather', [own('shape'), own('last axis')], own('vocabulary')),
      node('Min', [own('vocabulary'), own('count')], own('k')),
      node('TopK', [scores, own('k')], outputs, -1),
    ],
    feeds: { [own('last axis')]: int64s([1]), [own('count')]: int64s([Math.min(count, 2 ** 31)]) },
    outputs,
  };
}

/** The answer to `topQuery`, for each row. */
export function topOf(scores: Scores, answers: Answers): TokenLogprob[][] {
  const { data, dims } = answers[`${scores}:top`] as Tensor<'float32'>;
  const tokens = (answers[`${scores}:top tokens`] as Tensor).data;
  const [rows = 0, count = 0] = dims;
  return Array.from({ length: rows }, (_, row) =>
    Array.from(data.subarray(row * count, (row + 1) * count), (logprob, rank) => ({
      token: Number(tokens[row * count + rank]),
      logprob,
    })),
  );
}
