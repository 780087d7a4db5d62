// The file that a page's pool workers start from.
import { help } from './helper.js';

help();
