export * from '../../samples/download.js';
