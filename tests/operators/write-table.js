import { writeFileSync } from 'node:fs';
import { table, tablePath } from './table.js';

writeFileSync(tablePath, table);
