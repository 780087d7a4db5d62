/** The model has an output for each operator, named `Operator:variant` if it has variants. */
export interface Operator {
  name: string;
  purpose: string;
  /** The name of its input of whole numbers, and a first value for that. */
  list: [name: string, value: string];
  /** The first dims of its tensor, if it takes one. */
  dims?: [rows: number, columns: number];
  attribute?: [name: string, variants: string[]];
}

export const OPERATORS: Operator[] = [
  {
    name: 'Pad',
    purpose: 'Pad adds a border, or with negative pads cuts one off.',
    list: ['pads: top, left, bottom, right', '1, 2, 1, 2'],
    dims: [2, 3],
    attribute: ['mode', ['reflect', 'constant', 'edge', 'wrap']],
  },
  {
    name: 'Tile',
    purpose: 'Tile repeats the whole tensor along each axis.',
    list: ['repeats', '2, 2'],
    dims: [2, 3],
  },
  {
    name: 'Expand',
    purpose:
      'Expand broadcasts: a dimension of 1, in the tensor or the shape, takes the other size.',
    list: ['shape', '2, 1, 4'],
    dims: [3, 1],
  },
  {
    name: 'SplitToSequence',
    purpose: 'SplitToSequence cuts an axis into pieces of the given lengths.',
    list: ['split', '1, 2, 1'],
    dims: [2, 4],
    attribute: ['axis', ['1', '0']],
  },
  {
    name: 'ConstantOfShape',
    purpose: 'ConstantOfShape fills a new tensor with one value.',
    list: ['shape', '3, 4'],
    attribute: ['value', ['7', '1', '0']],
  },
];
