// usage: node tests/fuzz/write-seeds.js FOLDER
import { allCases, readCase } from '../conformance/cases.js';
import { saveSeed } from './seed.js';

for (const testCase of allCases) {
  const { bytes, dataSets } = readCase(testCase);
  saveSeed(process.argv[2], bytes, dataSets[0].feeds);
}
