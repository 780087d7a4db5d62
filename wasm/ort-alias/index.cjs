module.exports = require('linnet-onnx/ort');
