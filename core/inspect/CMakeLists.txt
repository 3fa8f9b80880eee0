tilesmith_library(inspect USES peers codegen cost graph measure search tasks tune)

# dtl 1.20 has a member that cannot compile. We never call it, but Clang 19 checks it unless parsing is delayed.
set_source_files_properties(
  edit_script.cpp PROPERTIES SKIP_PRECOMPILE_HEADERS ON COMPILE_OPTIONS
  "$<$<CXX_COMPILER_ID:Clang>:-fdelayed-template-parsing;-Wno-delayed-template-parsing-in-cxx20>")
