import assert from 'node:assert/strict';
import { test } from 'node:test';
import { check, differential, oneNode, run } from '../support/differential.js';
import { floats, ints, strings, tensor, vector } from '../support/onnx.js';

const words = (...texts) => vector('string', texts);
const repeated = (count, make) => Array.from({ length: count }, make);
const someText = (random, letters, longest) =>
  repeated(random.int(0, longest), () => random.pick([...letters])).join('');

const ATOMS = String.raw`a a b b é . \d \w \W \s [ab] [^a] [a-é] [\d\-] [[:upper:]] [[:^alpha:]]
  []a] \x61 \x{e9} \141 \. \Qa.\E A`.split(/\s+/);
const ANCHORS = String.raw`^ $ \b \B \A \z`.split(' ');
const COUNTS = ['', '', '', '*', '+', '?', '*?', '{2}', '{0}', '{1,}', '{0,2}', '{2,3}'];
const GROUPS = ['(', '(?:', '(?i:', '(?s:', '(?m:', '((?i)', '(?i-s:'];

function somePattern(random, depth) {
  const atom = () =>
    depth > 0 && random.bool(0.4)
      ? `${random.pick(GROUPS)}${somePattern(random, depth - 1)})`
      : random.pick(ATOMS);
  const piece = () => (random.bool(0.1) ? random.pick(ANCHORS) : atom() + random.pick(COUNTS));
  const branch = () => repeated(random.int(0, 3), piece).join('');
  return repeated(random.int(1, 3), branch).join('|');
}

differential('RegexFullMatch', 200, (random) => {
  const texts = tensor('string', [150], () => someText(random, 'aaabbAÉé1 .-\n', 4));
  return oneNode('RegexFullMatch', [texts], { pattern: somePattern(random, 2) });
});

test('RegexFullMatch does not backtrack', () => {
  const [texts, expected] = [words('a'.repeat(50000)), [vector('bool', [0])]];
  return check(oneNode('RegexFullMatch', [texts], { pattern: '(a*)*(a|aa)+b' }, { expected }));
});

test('a bad pattern is refused at load', async () => {
  for (const [pattern, code, message] of [
    ['(a', 'INVALID_MODEL', /no closing \)/],
    ['a)', 'INVALID_MODEL', /no opening \(/],
    ['[a', 'INVALID_MODEL', /no closing ]/],
    ['[z-a]', 'INVALID_MODEL', /runs backwards/],
    ['a**', 'INVALID_MODEL', /repetition of nothing/],
    ['a{1001}', 'INVALID_MODEL', /repetition count/],
    ['(a)\\1', 'INVALID_MODEL', /invalid escape/],
    ['a\\', 'INVALID_MODEL', /invalid escape/],
    ['(?=a)', 'INVALID_MODEL', /group that RE2 lacks/],
    ['\\p{Greek}', 'UNSUPPORTED', /\\p, which is not supported/],
    ['((a{999}){999}){999}', 'LIMIT', /steps/],
    ['('.repeat(5000), 'LIMIT', /nests/],
  ]) {
    const testCase = oneNode('RegexFullMatch', [words('a')], { pattern });
    await assert.rejects(run(testCase), { code, message }, pattern);
  }
});

differential('StringConcat', 10, (random) => {
  const dims = random.dims(random.int(1, 3));
  const part = () => random.tensor('string', dims.slice(random.int(0, 1)));
  return oneNode('StringConcat', [part(), part()]);
});

differential('StringSplit', 40, (random) => {
  const texts = tensor('string', random.dims(2), () => `${someText(random, 'aé, ', 8)}a`);
  const attributes = {
    delimiter: random.pick([undefined, '', ',', 'é', ', ']),
    maxsplit: random.pick([undefined, 1, 2]),
  };
  return oneNode('StringSplit', [texts], attributes, { outputs: 2 });
});

test('StringSplit takes any ASCII white space, and keeps an empty last piece', async () => {
  const split = (text, delimiter, pieces) => {
    const expected = [tensor('string', [1, pieces.length], pieces)];
    return check(oneNode('StringSplit', [words(text)], { delimiter }, { expected }));
  };
  await split('\ta\n b ', '', ['a', 'b']);
  await split('  ', '', []);
  await split('a,', ',', ['a', '']);
});

differential('Tokenizer', 60, (random) => {
  const texts = tensor('string', random.dims(random.int(1, 2)), () =>
    someText(random, 'abé ,.', 9),
  );
  const how = random.pick([
    { tokenexp: random.pick(['[a-z]+', '\\b\\w+\\b', 'a|ab|é*']), mincharnum: random.int(1, 2) },
    { separators: random.pick([[' '], [' +', ',|\\.']]), mincharnum: random.int(1, 2) },
    { tokenexp: '.', mincharnum: 1 },
    { separators: [''], mincharnum: 1 },
  ]);
  const attributes = { mark: random.int(0, 1), pad_value: '#', ...how };
  return oneNode('com.microsoft.Tokenizer', [texts], attributes);
});

test('StringNormalizer knows the case of more than ASCII', async () => {
  const normalize = (input, attributes, expected) =>
    check(oneNode('StringNormalizer', [input], attributes, { expected: [expected] }));
  const input = words('Été', 'ПРИВЕТ', 'größe', '猫');
  const [lower, upper] = [{ case_change_action: 'LOWER' }, { case_change_action: 'UPPER' }];
  await normalize(input, lower, words('été', 'привет', 'größe', '猫'));
  await normalize(input, { ...upper, stopwords: ['éTÉ'] }, words('ПРИВЕТ', 'GRÖßE', '猫'));
  await normalize(input, { stopwords: ['été'], is_case_sensitive: 1 }, input);
  await normalize(words('a'), { stopwords: ['A'] }, words(''));
});

differential('TfIdfVectorizer', 60, (random) => {
  const type = random.pick(['int32', 'int64', 'string']);
  const value = type === 'string' ? String : Number;
  const gramsOf = (width) =>
    random
      .shuffle(repeated(3 ** width, (_, code) => [...code.toString(3).padStart(width, 0)]))
      .slice(0, random.int(1, 6));
  const groups = [1, 2, 3].map(gramsOf);
  const [pool, grams] = [groups.flat(2).map(value), groups.flat()];
  const [columns, weighted] = [grams.map((_, index) => index), random.bool()];
  const shortest = random.int(1, 3);
  const attributes = {
    ...(type === 'string' ? { pool_strings: strings(pool) } : { pool_int64s: ints(pool) }),
    ngram_counts: groups.map((_, index) => groups.slice(0, index).flat(2).length),
    // The peer looks weights up by column, against the specification, so keep the orders alike.
    ngram_indexes: weighted ? columns : random.shuffle(columns),
    weights: weighted ? floats(grams.map(() => random.float())) : undefined,
    mode: random.pick(['TF', 'IDF', 'TFIDF']),
    min_gram_length: shortest,
    max_gram_length: random.int(shortest, 3),
    max_skip_count: random.int(0, 3),
  };
  const input = tensor(type, random.dims(random.int(1, 2), 1, 9), () => value(random.int(0, 3)));
  return oneNode('TfIdfVectorizer', [input], attributes);
});
