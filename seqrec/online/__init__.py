"""One request at a time: the ONNX export, and the parts of the HTTP server that need no Ray."""
