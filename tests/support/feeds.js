// Seeded feeds from the descriptions in samples/models.json. Runs in browsers too.
import { createRandom } from './random.js';
import { tensor } from './types.js';

export function feedsOf({ feed }, seed = 1) {
  const random = createRandom(seed);
  const fills = {
    uniform: ({ min, max }) => random.float(min, max),
    tokens: ({ min, max }) => random.int(min, max - 1),
    const: ({ value }) => value,
    list: ({ values }, index) => values[index],
    zeros: () => 0,
    ones: () => 1,
  };
  const make = (input) => tensor(input.type, input.dims, (at) => fills[input.fill](input, at));
  return Object.fromEntries(Object.entries(feed).map(([name, input]) => [name, make(input)]));
}
