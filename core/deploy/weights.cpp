#include "deploy/weights.h"

#include <fcntl.h>

#include <algorithm>
#include <atomic>
#include <cstring>

#include "deploy/in_parallel.h"
#include "loops/interpreter.h"
#include "runner/descriptor.h"
#include "runner/wire.h"
#include "runtime/plan.h"

namespace tilesmith {

// Threads write their pieces in any order. The gaps between pieces read as zeros.
class WeightsLayout::File {
 public:
  File(const std::filesystem::path& path, int64_t bytes, uint64_t seed)
      : path_(path), file_(open(path.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666)), checksum_(seed) {
    header_.bytes = bytes;
    if (!file_.is_open() || ftruncate(file_.number(), kStart + bytes) != 0) refuse();
  }

  void add(int64_t offset, ByteView piece) {
    checksum_ += ts_checksum_piece(piece.data(), offset, std::ssize(piece));
    write_at(kStart + offset, piece);
  }

  uint64_t finish() {
    std::memcpy(header_.magic, TS_WEIGHTS_MAGIC, sizeof header_.magic);
    header_.checksum = checksum_;
    write_at(0, bytes_of(header_));
    return header_.checksum;
  }

 private:
  static constexpr int64_t kStart = sizeof(ts_weights_header);

  void write_at(int64_t position, ByteView bytes) const {
    while (!bytes.empty()) {
      const ssize_t count = pwrite(file_.number(), bytes.data(), bytes.size(), position);
      if (count < 0) refuse();
      bytes = bytes.subspan(static_cast<size_t>(count));
      position += count;
    }
  }

  [[noreturn]] void refuse() const {
    const std::string reason = std::strerror(errno);
    std::error_code not_a_link;  // a nameless file's link tells which disk it is on
    const std::filesystem::path real = std::filesystem::read_symlink(path_, not_a_link);
    fail("cannot write {}: {}", (not_a_link ? path_ : real).string(), reason);
  }

  std::filesystem::path path_;
  Descriptor file_;
  ts_weights_header header_{};
  std::atomic<uint64_t> checksum_;
};

int64_t WeightsLayout::reserve(int64_t bytes) { return std::exchange(bytes_, bytes_ + round_up(bytes, TS_ALIGNMENT)); }

int64_t WeightsLayout::place_constant(BufferId buffer) {
  const auto [place, is_new] = constants_.try_emplace(buffer);
  if (is_new) place->second = reserve(program_.buffer(buffer).bytes());
  return place->second;
}

const std::vector<int64_t>& WeightsLayout::place_prepared(const Call& call) {
  const Dag& dag = program_.task(call.task).dag;
  std::vector<int64_t> key{call.task.value};
  const std::vector<TensorId> tensors = dag.arguments();
  for (size_t position = 0; position < tensors.size(); ++position) {
    if (dag.tensor(tensors[position]).role != Role::Constant) continue;
    key.insert(key.end(), {call.arguments[position].buffer.value, call.arguments[position].offset});
  }
  Packing& packing = packings_[key];
  if (packing.call == nullptr) {
    packing.call = &call;
    for (const int64_t bytes : kernels_[call.task.index()].loops.prepared_bytes)
      packing.offsets.push_back(reserve(bytes));
  }
  return packing.offsets;
}

void WeightsLayout::pack(const Packing& packing, File& file) const {
  const Call& call = *packing.call;
  const Dag& dag = program_.task(call.task).dag;
  const ir::Kernel& kernel = kernels_[call.task.index()].loops;
  const std::vector<TensorId> tensors = dag.arguments();
  std::vector<std::span<std::byte>> arguments(tensors.size());
  std::map<BufferId, TensorData> values;
  for (size_t position = 0; position < tensors.size(); ++position) {
    const Tensor& tensor = dag.tensor(tensors[position]);
    if (tensor.role != Role::Constant) continue;
    const auto [buffer, offset] = call.arguments[position];
    if (!values.contains(buffer)) values[buffer] = program_.buffer(buffer).value();
    const ByteView view = values[buffer].bytes().subspan(offset * byte_size(tensor.dtype), tensor.span_bytes());
    arguments[position] = {const_cast<std::byte*>(view.data()), view.size()};  // the phases only read it
  }
  std::vector<Bytes> prepared;
  for (const int64_t bytes : kernel.prepared_bytes) arguments.emplace_back(prepared.emplace_back(bytes));
  interpret(kernel.prepare, arguments);
  for (size_t position = 0; position < prepared.size(); ++position)
    file.add(packing.offsets[position], prepared[position]);
}

uint64_t WeightsLayout::write(const std::filesystem::path& path, uint64_t seed, const BuildOptions& options) const {
  File file(path, bytes_, seed);
  std::vector<std::function<void()>> jobs;
  // A model's last layers tend to be its largest, and the threads finish together if those go first.
  for (auto entry = packings_.rbegin(); entry != packings_.rend(); ++entry) {
    if (!entry->second.offsets.empty()) jobs.emplace_back([&, entry] { pack(entry->second, file); });
  }
  for (const auto& constant : constants_) {
    jobs.emplace_back([&] { file.add(constant.second, program_.buffer(constant.first).value().bytes()); });
  }
  in_parallel("packing", jobs.size(), options, [&](size_t job) { jobs[job](); });
  return file.finish();
}

}  // namespace tilesmith
