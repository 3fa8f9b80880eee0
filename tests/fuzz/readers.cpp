#include "fuzz/readers.h"

#include <nlohmann/json.hpp>
#include <sstream>

#include "base/files.h"
#include "base/npy.h"
#include "onnx/import.h"
#include "records/exchange.h"
#include "runner/messages.h"
#include "schedule/steps_json.h"
#include "schedule/text.h"
#include "tasks/extract.h"
#include "tasks/task_file.h"
#include "tasks/workload_text.h"

namespace tilesmith::testing {
namespace {

void read_onnx(ByteView bytes) {
  const ImportedModel model = import_onnx(bytes, "fuzzed");
  extract_program(model);
  model.require_complete();
}

void read_npy(ByteView bytes) {
  const TensorData tensor = parse_npy(bytes);
  check(is_storage(tensor.dtype()) || parse_npy(to_npy(tensor)) == tensor, "a tensor survives being written and read");
}

void read_schedule(ByteView bytes) {
  static const Dag dag = WorkloadRegistry().find("conv_bn_relu(1,7,9,8,20,3,pad=1,const=W)").dag;
  const nlohmann::json json = nlohmann::json::parse(as_text(bytes), nullptr, false);
  if (json.is_discarded()) fail("this is not JSON");
  const Steps steps = steps_from_json(json);
  const Result<State> state = apply_steps(dag, steps);
  if (!state) throw UserError(state.reason());
  step_lines(*state, steps);
  to_text(*state);
}

void read_tasks(ByteView bytes) {
  WorkloadRegistry registry;
  load_task_file(as_text(bytes), registry);
}

void read_workload(ByteView bytes) { workload_program(parse_workload(as_text(bytes), "fuzzed")); }

// Both our own lines and TVM's.
void read_records(ByteView bytes) {
  static const TemporaryFolder folder;
  static Store store(folder.path() / "records.db");
  struct Undo {};
  std::istringstream lines{std::string(as_text(bytes))};
  try {
    store.transaction([&] {
      import_records(store, lines, "fuzzed");
      store.for_each_trial({}, [](const Trial& trial) {
        if (trial.platform.from_tvm()) tvm_step_lines(trial);
      });
      throw Undo();
    });
  } catch (const Undo&) {
    // The store is empty again for the next input.
  }
}

// The first byte picks the type.
template <typename... Messages>
void decode_one_of(ByteView bytes) {
  if (bytes.empty()) fail("there is no message");
  constexpr Reader kDecoders[] = {[](ByteView payload) { decode<Messages>(payload); }...};
  kDecoders[std::to_integer<size_t>(bytes.front()) % sizeof...(Messages)](bytes.subspan(1));
}

void read_message(ByteView bytes) {
  using namespace message;
  decode_one_of<Hello, Greeting, BuildTrial, TrialLibrary, SetTask, TimeKernels, Timings, BeginModel, AppendWeights,
                SetInputs, RunCalls, Tensors, ModelTimes, MeasureCeilings, RunTrace>(bytes);
}

}  // namespace

const std::map<std::string, Reader>& readers() {
  static const std::map<std::string, Reader> kReaders{
      {"onnx", read_onnx},         {"npy", read_npy},         {"schedule", read_schedule}, {"tasks", read_tasks},
      {"workload", read_workload}, {"records", read_records}, {"message", read_message}};
  return kReaders;
}

}  // namespace tilesmith::testing
