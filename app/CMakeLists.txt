# Each folder adds its programs to one of these: `command_line` needs no Qt, and `programs` is all that users run.
add_custom_target(command_line)
add_custom_target(programs)
add_dependencies(programs command_line)

file(GLOB folders CONFIGURE_DEPENDS */CMakeLists.txt)
list(TRANSFORM folders REPLACE "/CMakeLists.txt$" "")
if(NOT TILESMITH_WORKBENCH)
  list(FILTER folders EXCLUDE REGEX "/workbench$")
endif()
foreach(folder IN LISTS folders)
  add_subdirectory(${folder})
endforeach()
