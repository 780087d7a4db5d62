// usage: node tests/fuzz/write-seeds.js FOLDER
import { allCases, readCase } from '../conformance/cases.js';
import { echoingLoop } from '../native/echoing-loop.js';
import { CACHE_KINDS, cacheModel } from '../support/caches.js';
import { saveSeed } from './seed.js';

for (const testCase of allCases) {
  const { bytes, dataSets } = readCase(testCase);
  saveSeed(process.argv[2], bytes, dataSets[0].feeds);
}

for (const kind of CACHE_KINDS) {
  const { bytes, feeds, start, rows } = cacheModel(kind);
  saveSeed(process.argv[2], bytes, feeds(start(3), rows()));
}
saveSeed(process.argv[2], echoingLoop.bytes, echoingLoop.feeds);
