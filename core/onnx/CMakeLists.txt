tilesmith_library(onnx USES ops PRIVATE onnx_proto protobuf::libprotobuf)
