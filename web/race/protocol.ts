// What the race page and its runners say to each other.
import type { Device, ErrorCode, Feeds, Value } from 'linnet-onnx';

export const ENGINES = ['Linnet', 'onnxruntime-web'] as const;
export type EngineName = (typeof ENGINES)[number];

export interface Entry {
  engine: EngineName;
  model: Uint8Array;
  externalData: Record<string, Uint8Array>;
  feeds: Feeds;
  threads: number;
  device: Device;
}

export interface FirstResult {
  milliseconds: number;
  downloadedBytes: number;
  outputs: Record<string, Value>;
}

/** An entry is answered with a FirstResult, and a duration with the mean time of each batch. */
export type Request = Entry | number;
export type Reply = { result: FirstResult | number[] } | { error: string; code?: ErrorCode };
