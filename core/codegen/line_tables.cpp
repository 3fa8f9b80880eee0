#include "codegen/line_tables.h"

#include <llvm/DebugInfo/DWARF/DWARFContext.h>
#include <llvm/IR/Module.h>
#include <llvm/Object/ELFObjectFile.h>

#include <algorithm>
#include <map>
#include <sstream>
#include <string>

#include "base/error.h"

namespace tilesmith {
namespace {

constexpr unsigned kDwarfVersion = 4;

CodeSite site_at(unsigned line, unsigned column) { return {static_cast<int>(column) - 1, static_cast<int>(line) - 1}; }

void fill_gaps(std::vector<CodeSite>& sites) {
  for (size_t i = sites.size(); i-- > 1;) {
    if (!sites[i - 1].valid()) sites[i - 1] = sites[i];
  }
}

template <typename T>
T value_of(llvm::Expected<T> value) {
  if (!value) broken(llvm::toString(value.takeError()));
  return std::move(*value);
}

// The sizes of the functions, by their addresses.
std::map<uint64_t, uint64_t> functions_of(const llvm::object::ObjectFile& file) {
  std::map<uint64_t, uint64_t> functions;
  for (const llvm::object::ELFSymbolRef symbol : file.symbols()) {
    if (symbol.getELFType() == llvm::ELF::STT_FUNC) functions[value_of(symbol.getValue())] = symbol.getSize();
  }
  return functions;
}

}  // namespace

// Labels start their lines, and directives and comments start with a mark.
bool is_instruction(std::string_view line) {
  return line.size() > 1 && line[0] == '\t' && (llvm::isAlpha(line[1]) || line[1] == '{');
}

LineTables::LineTables(llvm::Module& module) : builder_(module), file_(builder_.createFile("schedule", "")) {
  module.addModuleFlag(llvm::Module::Warning, "Debug Info Version", llvm::DEBUG_METADATA_VERSION);
  module.addModuleFlag(llvm::Module::Warning, "Dwarf Version", kDwarfVersion);
  builder_.createCompileUnit(llvm::dwarf::DW_LANG_C, file_, "tilesmith", true, "", 0, "",
                             llvm::DICompileUnit::LineTablesOnly);
}

llvm::DISubprogram* LineTables::next_phase() {
  llvm::DISubroutineType* type = builder_.createSubroutineType(builder_.getOrCreateTypeArray({}));
  return builder_.createFunction(file_, "phase", "", file_, ++phases_, type, 0, llvm::DINode::FlagZero,
                                 llvm::DISubprogram::SPFlagDefinition | llvm::DISubprogram::SPFlagOptimized);
}

std::vector<CodeSite> read_assembly_sites(std::string_view marked, std::string_view plain) {
  std::vector<CodeSite> instructions;
  CodeSite site;
  std::istringstream marked_lines{std::string(marked)};
  for (std::string line; std::getline(marked_lines, line);) {
    if (is_instruction(line)) instructions.push_back(site);
    if (!line.starts_with("\t.loc\t")) continue;
    std::string directive;
    unsigned file = 0, number = 0, column = 0;
    std::istringstream(line) >> directive >> file >> number >> column;
    site = site_at(number, column);
  }
  fill_gaps(instructions);

  std::vector<CodeSite> lines;
  size_t next = 0;
  std::istringstream plain_lines{std::string(plain)};
  for (std::string line; std::getline(plain_lines, line);) {
    lines.emplace_back();
    if (is_instruction(line) && next++ < instructions.size()) lines.back() = instructions[next - 1];
  }
  return next == instructions.size() ? lines : std::vector<CodeSite>(lines.size());
}

std::vector<std::vector<int>> read_object_sites(ByteView object, size_t phases) {
  const auto file = value_of(llvm::object::ObjectFile::createObjectFile({as_text(object), "kernel"}));
  const std::map<uint64_t, uint64_t> functions = functions_of(*file);
  check(functions.size() == phases, "each phase is a function");
  if (functions.empty()) return {};

  std::vector<CodeSite> bytes(functions.rbegin()->first + functions.rbegin()->second);
  const std::unique_ptr<llvm::DWARFContext> dwarf = llvm::DWARFContext::create(*file);
  for (const auto& unit : dwarf->compile_units()) {
    const auto& rows = dwarf->getLineTableForUnit(unit.get())->Rows;
    for (size_t i = 0; i + 1 < rows.size(); ++i) {
      const uint64_t end = rows[i].EndSequence ? 0 : std::min<uint64_t>(rows[i + 1].Address.Address, bytes.size());
      for (uint64_t at = rows[i].Address.Address; at < end; ++at) bytes[at] = site_at(rows[i].Line, rows[i].Column);
    }
  }
  fill_gaps(bytes);

  std::vector<std::vector<int>> sites;
  for (const auto& [start, size] : functions) {
    const int phase = static_cast<int>(sites.size());
    std::vector<int>& own = sites.emplace_back();
    for (uint64_t at = start; at < start + size; ++at) {
      own.push_back(bytes[at].valid() && bytes[at].phase == phase ? bytes[at].site : 0);
    }
  }
  return sites;
}

}  // namespace tilesmith
