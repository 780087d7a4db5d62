// LinnetError, the one class of error that the API throws, and helpers for writing its messages.
export type ErrorCode =
  | 'FETCH_FAILED'
  | 'INVALID_MODEL'
  | 'UNSUPPORTED'
  | 'INVALID_INPUT'
  | 'RUN_FAILED'
  | 'OUT_OF_MEMORY'
  | 'LIMIT'
  | 'DISPOSED';

/** What failed, where it was not the run itself. The restart policy and 'auto' go by this. */
export type Fault = 'gpu' | 'thread';

/** Every failure of Linnet's own. An abort rejects with the signal's reason instead. */
export class LinnetError extends Error {
  override name = 'LinnetError';
  readonly code: ErrorCode;
  /** @internal */
  declare fault?: Fault;

  constructor(code: ErrorCode, message: string, options?: { cause?: unknown }) {
    super(message, options);
    this.code = code;
  }

  /** Each entry point bundles its own copy of this class, so instanceof goes by the name. */
  static override [Symbol.hasInstance](value: unknown): boolean {
    return (value as Error | undefined)?.name === 'LinnetError';
  }
}

export function fail(code: ErrorCode, message: string, cause?: unknown): never {
  throw new LinnetError(code, message, cause === undefined ? undefined : { cause });
}

export function failBy(fault: Fault, code: ErrorCode, message: string, cause?: unknown): never {
  throw Object.assign(new LinnetError(code, message, cause ? { cause } : undefined), { fault });
}

export function messageOf(error: unknown): string {
  return (error as Error | undefined)?.message ?? String(error);
}

/** The built-in class of a value. Unlike instanceof, it holds across realms and loads nothing. */
export function classOf(value: unknown): string {
  return Object.prototype.toString.call(value).slice(8, -1);
}

/** A short description of something that a caller passed. */
export function show(value: unknown): string {
  if (typeof value === 'string') return JSON.stringify(value.slice(0, 40));
  if (Object(value) !== value) return String(value);
  const name = classOf(value);
  return `${/^[AEIO]/.test(name) ? 'an' : 'a'} ${name}`;
}
