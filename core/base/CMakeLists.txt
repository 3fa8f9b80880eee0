tilesmith_library(base PUBLIC fmt::fmt nlohmann_json::nlohmann_json Threads::Threads PRIVATE ${XXHASH_LIBRARY})
