tilesmith_library(cost USES schedule target PRIVATE ${XGBOOST_LIBRARY})
