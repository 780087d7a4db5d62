import { resized } from '../support/gpu-models.js';
import { models } from '../support/models.js';
import { testAgreement } from './agreement.js';

// A software adapter is slow.
const SMALL_DIMS = {
  'bge-small-fp32': [1, 20],
  'ppocr-det': [1, 3, 96, 160],
  'ppocr-rec': [1, 3, 48, 96],
};

for (const model of models) {
  // Its input has one size, and large/ has it.
  if (model.name === 'whisper-tiny-enc-q8') continue;
  testAgreement(model.name in SMALL_DIMS ? resized(model, SMALL_DIMS[model.name]) : model);
}
