/// <reference lib="esnext.disposable" preserve="true" />

/** The class of `data` for each element type. */
export interface TensorDataOf {
  float32: Float32Array;
  float64: Float64Array;
  int8: Int8Array;
  int16: Int16Array;
  int32: Int32Array;
  int64: BigInt64Array;
  uint8: Uint8Array;
  uint16: Uint16Array;
  uint32: Uint32Array;
  uint64: BigUint64Array;
  bool: Uint8Array;
  string: string[];
  /** Bits; `toFloat32` decodes them. */
  float16: Uint16Array;
  bfloat16: Uint16Array;
  /** Real and imaginary parts, interleaved. */
  complex64: Float32Array;
  complex128: Float64Array;
  /** This type and those below are packed as in ONNX's `raw_data`. */
  float8e4m3fn: Uint8Array;
  float8e4m3fnuz: Uint8Array;
  float8e5m2: Uint8Array;
  float8e5m2fnuz: Uint8Array;
  float8e8m0: Uint8Array;
  float6e2m3: Uint8Array;
  float6e3m2: Uint8Array;
  float4e2m1: Uint8Array;
  int4: Uint8Array;
  uint4: Uint8Array;
  int2: Uint8Array;
  uint2: Uint8Array;
}

export type TensorType = keyof TensorDataOf;

/** A plain object that owns its data, in row-major order. */
export interface Tensor<Type extends TensorType = TensorType> {
  type: Type;
  dims: number[];
  data: TensorDataOf[Type];
}

// biome-ignore lint/suspicious/noExplicitAny: only the model's file knows, as only a JSON text does.
type KnownAtRunTime = any;

/**
 * A tensor whose type the compiler cannot know. Its elements can be used as numbers, bigints or
 * strings without a cast, but its `data` is still one of the classes above.
 */
export interface AnyTensor extends Tensor {
  data: TensorDataOf[Exclude<TensorType, 'string'>] | KnownAtRunTime[];
}

/** An output that stays in the engine, on either device. It never changes. */
export interface KeptTensor<Type extends TensorType = TensorType> extends Disposable {
  readonly type: Type;
  readonly dims: number[];
  /** Copies it out. */
  read(): Promise<Tensor<Type>>;
  /** Gives its memory back once no pending run needs it. Harmless twice. */
  dispose(): void;
}

export interface AnyKeptTensor extends KeptTensor {
  read(): Promise<AnyTensor>;
}

export type Scalar = number | bigint | boolean | string;

/** A tensor, a sequence, a map or an empty optional. */
export type Value = Tensor | Value[] | Map<bigint | string, Scalar> | null;

export type FeedData = Scalar | ArrayBufferView | readonly FeedData[];

export interface TensorFeed {
  type?: TensorType;
  dims?: readonly number[];
  data: FeedData;
}

/** A value, or bare data whose dims follow from it and the input's declared shape. */
export type Feed =
  TensorFeed | KeptTensor | FeedData | readonly Feed[] | ReadonlyMap<Scalar, Scalar> | null;

export type Feeds = Readonly<Record<string, Feed | undefined>>;

/** Most models give tensors only. For others, name the types: `run<{ parts: Tensor[] }>(…)`. */
export type Outputs = Record<string, AnyTensor>;

/** An output that is kept only if a computed `keep` names it. The members of both kinds compile. */
export type MaybeKeptTensor =
  | (AnyTensor & { read?: KnownAtRunTime; dispose?: KnownAtRunTime })
  | (AnyKeptTensor & { data?: KnownAtRunTime });

/** The outputs of a run that keeps those with these names. */
export type OutputsKeeping<Name extends string> = string extends Name
  ? Record<string, MaybeKeptTensor>
  : Record<Name, AnyKeptTensor> & Outputs;

/** A size, its symbolic name, or null if the model gives neither. */
export type Dimension = number | string | null;

export interface ValueInfo {
  name: string;
  /** An element type, `sequence<…>`, `optional<…>` or `map<key, value>`; null if undeclared. */
  type: string | null;
  /** Null if even the rank is undeclared. For a container, those of its tensors. */
  dims: Dimension[] | null;
}

export interface Metadata {
  irVersion: number;
  producerName: string;
  producerVersion: string;
  domain: string;
  modelVersion: number;
  docString: string;
  graphName: string;
  /** Versions by domain. The default domain is `ai.onnx`. */
  opsets: Record<string, number>;
  properties: Record<string, string>;
}

export interface OperatorUse {
  name: string;
  domain: string;
  opset: number;
  count: number;
  supported: boolean;
  /** Why one of its nodes is refused, where Linnet has the operator itself. */
  reason?: string;
}

export interface ModelInfo {
  /** The inputs that have no initializer. */
  readonly inputs: ValueInfo[];
  readonly outputs: ValueInfo[];
  readonly metadata: Metadata;
}

export interface Inspection extends ModelInfo {
  opsets: Record<string, number>;
  operators: OperatorUse[];
  /** Those of `operators` that keep the model from loading. */
  unsupported: OperatorUse[];
  /** Why `load` would refuse the model, or null. */
  refusal: string | null;
  weightBytes: number;
  /** The locations of its files of weights: the keys for the option of this name. */
  externalData: string[];
}

export type Device = 'cpu' | 'gpu';

/** A GPUDevice, for programs whose libraries do not declare one too. */
export interface GpuDeviceLike {
  readonly queue: object;
  readonly lost: Promise<unknown>;
}

export interface NodeProfile {
  name: string;
  operator: string;
  device: Device;
  kernel: string;
  calls: number;
  milliseconds: number;
  /** The part of that time which the GPU took, where it has timestamps. */
  gpuMilliseconds?: number;
  /** The dims of each, at the node's first call; null for one that is left out. */
  inputs: (number[] | null)[];
  outputs: (number[] | null)[];
}

export type ReadySource =
  string | URL | Request | Response | Blob | ArrayBufferView | ArrayBufferLike;

/** A URL, a file path where there are files, the bytes, or a promise of one of those. */
export type Source = ReadySource | PromiseLike<ReadySource>;

export interface Progress {
  loaded: number;
  /** Null if the server does not say. It grows when the model turns out to have external data. */
  total: number | null;
}

/** An integer is a bigint only if a number cannot hold it, and a string is bytes only if not UTF-8. */
export type Attribute = AttributeItem | AttributeItem[];
type AttributeItem = number | bigint | string | Uint8Array | Tensor;

type OperatorOutputs = readonly (TensorFeed | readonly TensorFeed[] | null | undefined)[];

/** An input is null where the node omits it, and an array where it is a sequence. */
export type Operator = (
  inputs: AnyTensor[],
  attributes: Record<string, Attribute | undefined>,
  node: { outputCount: number },
) => OperatorOutputs | PromiseLike<OperatorOutputs>;

export interface InspectOptions {
  /** Operators in JavaScript, by `'domain:Name'`. ONNX's own domain is `ai.onnx`. */
  operators?: Readonly<Record<string, Operator>>;
  /** The most bytes that the engine may allocate for this model. */
  maxMemory?: number;
  onProgress?: (progress: Progress) => void;
  signal?: AbortSignal;
  /** The engine's binary, for hosts that cannot find the file. */
  wasm?: Source | WebAssembly.Module;
}

export interface LoadOptions extends InspectOptions {
  /** 'cpu' by default. 'auto' takes the GPU only where it will be faster. */
  device?: Device | 'auto' | GpuDeviceLike;
  /** By default up to 4 where shared memory works, else 1. */
  threads?: number;
  /** False runs the graph as it is written. */
  optimize?: boolean;
  /** Keeps a downloaded model and its external data between visits. `maxBytes` bounds the cache. */
  cache?: boolean | { maxBytes: number };
  /** A Subresource Integrity string for the model, or one for each location, with '' for the model. */
  integrity?: string | Readonly<Record<string, string>>;
  /** Files of weights, by the location that the model gives. Others are read from beside it. */
  externalData?:
    | Readonly<Record<string, Source>>
    | ((location: string) => ReadySource | undefined | PromiseLike<ReadySource | undefined>);
}

export interface RunSyncOptions {
  /** Computes only what these outputs need. */
  outputs?: readonly string[];
  /** These outputs stay in the engine, and can be fed to this model without a copy. */
  keep?: readonly string[];
}

export interface RunOptions extends RunSyncOptions {
  signal?: AbortSignal;
}

interface Keeping<Name> {
  keep: readonly Name[];
}

export interface AsyncModel extends ModelInfo, Disposable {
  /** With 'auto', it turns to 'cpu' if the GPU fails. */
  readonly device: Device;
  /** Concurrent calls queue, and each sees its feeds as they were at the call. */
  run<Name extends string>(
    feeds: Feeds | undefined,
    options: RunOptions & Keeping<Name>,
  ): Promise<OutputsKeeping<Name>>;
  run<Result = Outputs>(feeds?: Feeds, options?: RunOptions): Promise<Result>;
  /** Runs once, and gives each node's time, in order of execution. */
  profile(feeds?: Feeds, options?: RunOptions): Promise<NodeProfile[]>;
  /** Gives the memory back and rejects pending runs. Harmless twice. */
  dispose(): void;
}

export interface Model extends AsyncModel {
  /** `run` without a promise, for audio and frame callbacks. */
  runSync<Name extends string>(
    feeds: Feeds | undefined,
    options: RunSyncOptions & Keeping<Name>,
  ): OutputsKeeping<Name>;
  runSync<Result = Outputs>(feeds?: Feeds, options?: RunSyncOptions): Result;
}
