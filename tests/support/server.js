export * from '../../web/site/server.js';
