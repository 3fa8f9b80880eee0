add_library(test_support STATIC environment.cpp)
target_include_directories(test_support PUBLIC ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(test_support PUBLIC tilesmith_base GTest::gmock)
target_compile_definitions(test_support PRIVATE TILESMITH_SOURCE_FOLDER="${PROJECT_SOURCE_DIR}")

add_library(test_models STATIC models.cpp quantized_models.cpp text_model.cpp)
target_link_libraries(test_models PUBLIC test_support tilesmith_onnx tilesmith_tasks onnx_proto protobuf::libprotobuf
                      PRIVATE onnx)
target_compile_options(test_models PRIVATE -O1)
