// The build appends this to the main entry's declarations. Each import resolves only where an
// override has installed Linnet under that name, and then gives the name onnxruntime's types.
// biome-ignore-all lint/suspicious/noTsIgnore: whether there is an error depends on the install.

// @ts-ignore
import 'onnxruntime-web/stand-in/onnxruntime-web';
// @ts-ignore
import 'onnxruntime-node/stand-in/onnxruntime-node';
