// The two entries that have the same API, for running a suite on each.
import { describe } from 'node:test';
import * as main from 'linnet-onnx';
import * as worker from 'linnet-onnx/worker';

export function describeEachEntry(suite) {
  describe('linnet-onnx', () => suite(main));
  describe('linnet-onnx/worker', () => suite(worker));
}
