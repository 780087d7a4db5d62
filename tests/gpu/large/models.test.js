// Models that take a software adapter minutes, or that come from the zoo.
import { largeGpuModels, resized } from '../../support/gpu-models.js';
import { checkedModels } from '../../support/large-models.js';
import { modelNamed } from '../../support/models.js';
import { testAgreement } from '../agreement.js';

for (const model of checkedModels) {
  if (model.name.startsWith('minilm')) testAgreement(resized(model, [1, 24]));
}
testAgreement(largeGpuModels.find(({ name }) => name.startsWith('smollm2')));
testAgreement(modelNamed('resnet-50'));
testAgreement(modelNamed('whisper-tiny-enc-q8'));
