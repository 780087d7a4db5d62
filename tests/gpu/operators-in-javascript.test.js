import { load } from 'linnet-onnx';
import { testOperators } from '../api/operators-suite.js';
import '../support/gpu.js';

testOperators((bytes, options) => load(bytes, { device: 'gpu', ...options }));
