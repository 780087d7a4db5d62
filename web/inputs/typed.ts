// Values as a visitor types or pastes them.
import { parseNumber } from '../shared/numbers.ts';

export type Item = number | bigint | string | Item[] | Map<Item, Item>;

const TOKENS = /"(?:[^"\\]|\\.)*"|[[\](){}]|[^\s,;[\](){}":]+:?|:|"/g;
const CLOSERS: Record<string, string> = { '[': ']', '(': ')', '{': '}' };
const MOST_DEPTH = 32;

/** JSON, or lists as Python and spreadsheets write them: commas are optional, and so is a leading 0. */
function parseItems(text: string): Item[] {
  const tokens = text.match(TOKENS)?.reverse() ?? [];
  function itemsUntil(closer: string | undefined, depth: number): Item[] {
    const items: Item[] = [];
    for (let token = tokens.pop(); token !== closer; token = tokens.pop()) {
      if (token === undefined || depth > MOST_DEPTH) throw new Error(`a "${closer}" is missing`);
      if (closer === '}' && !token.endsWith('"')) token = token.replace(/:$/, '');
      if (Object.hasOwn(CLOSERS, token)) {
        const inner = itemsUntil(CLOSERS[token], depth + 1);
        const pairs = () => inner.flatMap((key, i) => (i % 2 ? [] : [[key, inner[i + 1]]]));
        items.push(token === '{' ? new Map(pairs() as [Item, Item][]) : inner);
      } else if (token) {
        items.push(/^".*"$/.test(token) ? JSON.parse(token) : parseNumber(token));
      }
    }
    return items;
  }
  return itemsUntil(undefined, 0);
}

/** Several items at the top are a list. For an input of strings, plain words are one string. */
export function parseTyped(text: string, takesWords: boolean): Item {
  try {
    const items = parseItems(text);
    const leaves = (items as unknown[]).flat(MOST_DEPTH);
    const areStrings = leaves.length && leaves.every((leaf) => typeof leaf === 'string');
    if (takesWords && !areStrings) return text;
    if (!items.length) throw new Error('the field is empty');
    return items.length > 1 ? items : (items[0] as Item);
  } catch (error) {
    if (takesWords) return text;
    const advice = 'type numbers such as 1, 2.5, or lists such as [[1, 2], [3, 4]]';
    throw new Error(`${advice}; ${(error as Error).message}`);
  }
}

/** The dims and the elements of nested lists. */
export function unnest(list: Item[]): [dims: number[], items: Item[]] {
  const dims = [list.length];
  let items = list;
  while (items.some(Array.isArray)) {
    const { length } = items.find(Array.isArray) as Item[];
    if (!items.every((row) => Array.isArray(row) && row.length === length)) {
      throw new Error('its lists differ in length');
    }
    dims.push(length);
    items = (items as Item[][]).flat();
  }
  return [dims, items];
}
