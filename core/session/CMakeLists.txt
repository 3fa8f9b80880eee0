tilesmith_library(session USES deploy inspect measure onnx records tasks tune)
