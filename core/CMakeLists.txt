# Lowest first: a folder may use only those before it. tests/layout checks the includes against this list.
set(TILESMITH_CORE_FOLDERS
    base runtime target runner compute graph ops onnx passes tasks schedule loops codegen deploy measure cost search
    records tune peers inspect session)

tilesmith_precompiled(core_headers)
foreach(folder IN LISTS TILESMITH_CORE_FOLDERS)
  add_subdirectory(${folder})
endforeach()
