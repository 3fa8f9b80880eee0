// The name of an export prefixes its files and symbols, beside those of the C library and of Python.
#pragma once

#include <string>
#include <string_view>

namespace tilesmith {

// Throws UserError, with a name that would do, unless `name` is a C identifier that can prefix a library.
void check_export_name(const std::string& name);

// `name` itself, unless Python has that as a keyword or a module of its own.
std::string python_module_name(const std::string& name);

// Whether NAME.h would be found in place of a header of the system's.
bool hides_system_header(std::string_view name);

}  // namespace tilesmith
