// Generated from the C sources by wasm/binding/write-abi.js, in each build. Do not edit.

/** An address, signed as WebAssembly returns it: `>>> 0` makes it an offset. */
export type Pointer = number;

/** A function that fails returns 0. */
export interface Exports {
  takeError(): Status;
  errorMessage(): Pointer;
  limitMemory(bytes: number): void;
  allocate(bytes: number): Pointer;
  release(block: Pointer): void;
  setThreads(count: number): void;
  serve(index: number): number;
  resetThreads(): void;
  nextDims(): Pointer;
  newTensor(type: TypeCode, rank: number): Pointer;
  newGpuTensor(type: TypeCode, rank: number): Pointer;
  nextPlace(): Pointer;
  tensorPlace(tensor: Pointer): Pointer;
  borrowTensor(type: TypeCode, rank: number, bufferBytes: number): Pointer;
  retainTensor(tensor: Pointer): Pointer;
  denseTensor(tensor: Pointer): Pointer;
  releaseTensor(tensor: Pointer): void;
  tensorType(tensor: Pointer): TypeCode;
  tensorRank(tensor: Pointer): number;
  tensorDims(tensor: Pointer): Pointer;
  tensorData(tensor: Pointer): Pointer;
  decodeTensor(tensor: Pointer): void;
  encodeTensor(tensor: Pointer): Pointer;
  newString(size: number): Pointer;
  cropTensor(tensor: Pointer): Pointer;
  isCropOf(part: Pointer, whole: Pointer): number;
  roundTensor(numbers: Pointer, type: TypeCode): Pointer;
  open(inspectOnly: boolean): number;
  addOperator(key: Pointer): number;
  deferWeights(): void;
  deferredBytes(): number;
  read(bytes: Pointer, size: number): number;
  parse(): number;
  describe(): Pointer;
  external(index: number): Pointer;
  useGpu(hasFloat16: boolean, hasSubgroups: boolean, hasByteDots: boolean, clearsSerially: boolean, workgroupBytes: number, bindingBytes: number, bufferBytes: number, memoryBytes: number): number;
  pinWeight(index: number): void;
  placeWeights(): number;
  streamableBytes(bufferBytes: number): number;
  openBlock(index: number): number;
  closeBlock(index: number): number;
  prepare(optimize: boolean): number;
  settleLoad(): number;
  nextInputs(): Pointer;
  outputCount(): number;
  addInput(): number;
  addNode(operatorName: Pointer, inputCount: number, outputCount: number, axis: number): number;
  feed(input: number, tensor: Pointer): void;
  deferFeed(input: number, type: TypeCode, rank: number): number;
  want(output: number): void;
  keep(output: number, withRoom: boolean): void;
  startFetch(kept: Pointer): number;
  start(profile: boolean): number;
  resume(milliseconds: number): Step;
  tape(): Pointer;
  hostCall(): Pointer;
  blame(): void;
  earlyOutput(): number;
  output(output: number): Pointer;
  addGpuTime(label: Pointer, milliseconds: number): void;
  profile(): Pointer;
  end(): void;
}

/** What the engine calls. */
export interface Imports {
  now(): number;
  wakeWorkers(): void;
  awaitWorkers(word: Pointer, seen: number, cycles: number): void;
  writeFeed(input: number, elements: Pointer): void;
  parseNumber(text: Pointer, size: number, value: Pointer): boolean;
  createBuffer(bytes: number): number;
  writeBuffer(buffer: number, offset: number, source: Pointer, bytes: number): void;
  destroyBuffer(buffer: number, afterCommands: number): void;
}

/** ln_status */
export enum Status {
  Ok = 0,
  InvalidModel = 1,
  Unsupported = 2,
  InvalidInput = 3,
  RunFailed = 4,
  OutOfMemory = 5,
  Limit = 6,
  LeftToCpu = 7,
}

/** ln_type */
export enum TypeCode {
  Undefined = 0,
  Float32 = 1,
  Uint8 = 2,
  Int8 = 3,
  Uint16 = 4,
  Int16 = 5,
  Int32 = 6,
  Int64 = 7,
  String = 8,
  Bool = 9,
  Float16 = 10,
  Float64 = 11,
  Uint32 = 12,
  Uint64 = 13,
  Complex64 = 14,
  Complex128 = 15,
  Bfloat16 = 16,
  Float8e4m3fn = 17,
  Float8e4m3fnuz = 18,
  Float8e5m2 = 19,
  Float8e5m2fnuz = 20,
  Uint4 = 21,
  Int4 = 22,
  Float4e2m1 = 23,
  Float8e8m0 = 24,
  Uint2 = 25,
  Int2 = 26,
  Float6e2m3 = 27,
  Float6e3m2 = 28,
  Sequence = 29,
  Map = 30,
  None = 31,
  TypeCount = 32,
}

/** ln_step */
export enum Step {
  Failed = 0,
  Done = 1,
  Paused = 2,
  GpuWait = 3,
  HostCall = 4,
  EarlyOutput = 5,
}

/** ln_attribute_kind */
export enum AttributeKind {
  Float = 1,
  Int = 2,
  String = 3,
  Tensor = 4,
  Graph = 5,
  Floats = 6,
  Ints = 7,
  Strings = 8,
  Other = 9,
}

/** ln_field_kind */
export enum FieldKind {
  Constant = 0,
  Int = 1,
  Float = 2,
  Axes = 3,
  Tensor = 4,
  Stage = 5,
  Include = 6,
}

/** ln_work_limit */
export enum WorkLimit {
  WorkUnit = 1024,
  MostWork = 8388608,
}

/** ln_operand_kind */
export enum OperandKind {
  None = 0,
  ByPlace = 1,
  ByColumn = 2,
}

/** ln_binding_flags */
export enum BindingFlag {
  Read = 0,
  Write = 1,
  Vectors = 2,
  AsBits = 4,
  AsWords = 8,
  ByPlace = 16,
  TypeShift = 8,
}

/** ln_string: the offset of each field, and the size, in 32-bit words. */
export enum StringLayout {
  Size = 0,
  Bytes = 1,
  WORDS = 1,
}

/** ln_external: the offset of each field, and the size, in 32-bit words. */
export enum ExternalLayout {
  Offset = 0,
  Location = 2,
  Size = 3,
  Block = 4,
  BlockSize = 5,
  WORDS = 6,
}

/** ln_gpu_place: the offset of each field, and the size, in 32-bit words. */
export enum GpuPlaceLayout {
  Buffer = 0,
  Offset = 1,
  Strides = 2,
  WORDS = 18,
}

/** ln_endpoint: the offset of each field, and the size, in 32-bit words. */
export enum EndpointLayout {
  IsOutput = 0,
  Index = 1,
  WORDS = 2,
}

/** ln_host_call: the offset of each field, and the size, in 32-bit words. */
export enum HostCallLayout {
  Key = 0,
  Inputs = 1,
  InputCount = 2,
  Outputs = 3,
  OutputCount = 4,
  Wanted = 5,
  Attributes = 6,
  AttributeCount = 7,
  WORDS = 8,
}

/** ln_attribute: the offset of each field, and the size, in 32-bit words. */
export enum AttributeLayout {
  Name = 0,
  Kind = 1,
  Value = 2,
  Body = 3,
  WORDS = 4,
}

/** ln_tape: the offset of each field, and the size, in 32-bit words. */
export enum TapeLayout {
  Commands = 0,
  CommandWords = 1,
  Uniforms = 2,
  UniformWords = 3,
  Downloads = 4,
  DownloadCount = 5,
  IsPartial = 6,
  IsOnlyReport = 7,
  WORDS = 8,
}

/** ln_command: the offset of each field, and the size, in 32-bit words. */
export enum CommandLayout {
  Label = 0,
  Workgroups = 1,
  Work = 2,
  Uniforms = 3,
  FieldCount = 4,
  BindingCount = 5,
  Shader = 6,
  WORDS = 7,
}

/** ln_field: the offset of each field, and the size, in 32-bit words. */
export enum FieldLayout {
  Kind = 0,
  Name = 1,
  Value = 2,
  WORDS = 3,
}

/** ln_binding: the offset of each field, and the size, in 32-bit words. */
export enum BindingLayout {
  Buffer = 0,
  Offset = 1,
  Bytes = 2,
  WORDS = 3,
}

/** ln_download: the offset of each field, and the size, in 32-bit words. */
export enum DownloadLayout {
  Buffer = 0,
  Offset = 1,
  Bytes = 2,
  Target = 3,
  WORDS = 4,
}
