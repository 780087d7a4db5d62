/** The text of each file in src/device/gpu/shaders, by its name; see wasm/build/bundle.js. */
declare module 'linnet:shaders' {
  const shaders: Record<string, string>;
  export default shaders;
}
