# The wheel's files, as the component `python`.

# XGBoost is loaded and not linked, so auditwheel would not find it by itself.
set(only_in_wheel COMPONENT python EXCLUDE_FROM_ALL)
file(REAL_PATH ${XGBOOST_LIBRARY} xgboost)
install(DIRECTORY app/python/tilesmith DESTINATION . ${only_in_wheel} PATTERN __pycache__ EXCLUDE)
install(TARGETS python_extension LIBRARY DESTINATION tilesmith ${only_in_wheel})
install(TARGETS tilesmith tilesmith-builder tilesmith-runner RUNTIME DESTINATION tilesmith/bin ${only_in_wheel})
install(FILES ${xgboost} DESTINATION tilesmith/bin RENAME libxgboost.so ${only_in_wheel})
