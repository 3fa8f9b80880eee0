#include "cost/machine_model.h"

namespace tilesmith {
namespace {

constexpr double kDividerInstructions = 8;  // one instruction, which holds its port for as long as these
constexpr double kExpInstructions = 13;
constexpr double kLongPolynomialInstructions = 22;
constexpr double kLibraryCallInstructions = 200;
constexpr double kQuantizeInstructions = 5;
constexpr double kDotAdditionInstructions = 0.25;
constexpr int kNeonEarlyLoads = 2;

bool is_library_call(Op op) { return (op >= Op::Sin && op <= Op::Atanh) || op == Op::Pow || op == Op::Rem; }

}  // namespace

MachineModel::MachineModel(const Target& target)
    : lanes(target.lanes()),
      vector_registers(target.vector_registers()),
      threads(target.threads),
      l1_bytes(static_cast<double>(target.l1_bytes)),
      l2_bytes(static_cast<double>(target.l2_bytes)),
      l3_bytes(static_cast<double>(target.l3_bytes)),
      has_spare_adders(target.cpu.starts_with("znver") && target.cpu >= "znver3"),
      early_load_registers(target.isa == Isa::Neon ? kNeonEarlyLoads : 0),
      l3_bytes_per_cycle(target.l3_bytes_per_cycle()) {}

double MachineModel::instructions(Op op) {
  if (op == Op::Div || op == Op::Sqrt) return kDividerInstructions;
  if (op == Op::Quantize) return kQuantizeInstructions;
  if (op == Op::Exp) return kExpInstructions;
  if (op == Op::Log || op == Op::Tanh || op == Op::Erf) return kLongPolynomialInstructions;
  return is_library_call(op) ? kLibraryCallInstructions : 1;
}

double MachineModel::instructions(const DotProduct& dot) {
  return 1 + kDotAdditionInstructions * (dot.instructions - 1);
}

double MachineModel::instructions(Op op, double used) const {
  return is_library_call(op) ? instructions(op) * used / lanes : instructions(op);
}

}  // namespace tilesmith
