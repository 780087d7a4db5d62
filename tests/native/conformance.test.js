import { test } from 'node:test';
import { assertConforms } from '../conformance/verdict.js';
import { loadNatively } from './engine.js';

for (const optimize of [true, false]) {
  test(`the cases pass under ASan and UBSan, optimize ${optimize ? 'on' : 'off'}`, () =>
    assertConforms((bytes) => loadNatively(bytes, { optimize })));
}
