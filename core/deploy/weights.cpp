#include "deploy/weights.h"

#include <fcntl.h>

#include <algorithm>
#include <cstring>
#include <mutex>
#include <numeric>

#include "base/hash.h"
#include "deploy/in_parallel.h"
#include "deploy/packing.h"
#include "runner/descriptor.h"
#include "runner/wire.h"
#include "runtime/plan.h"

namespace tilesmith {
namespace {

// A constant to store as it is, or the constants of a call to pack.
struct Job {
  BufferId constant;
  const Call* call = nullptr;
  int64_t bytes = 0;
};

// What one or more jobs give.
struct Product {
  bool is_made = false;
  std::vector<TensorData> pieces;  // until they are stored
  std::vector<std::string> digests;
  std::vector<int64_t> offsets;
};

// Threads make products in any order, and each is stored once all before it are. So the file does not depend on timing.
class Workshop {
 public:
  using Store = std::function<int64_t(ByteView piece, const std::string& digest)>;

  Workshop(size_t jobs, Store store) : products_(jobs), store_(std::move(store)) {}

  // Jobs with one `key` have one product, and only the first to come makes it.
  void deliver(size_t job, const std::string& key, const std::function<std::vector<TensorData>()>& make) {
    std::unique_lock lock(mutex_);
    const auto [entry, is_new] = known_.try_emplace(key);
    Product& product = *(products_[job] = &entry->second);
    if (is_new) {
      lock.unlock();
      Product made{true, make()};
      for (const TensorData& piece : made.pieces) made.digests.push_back(digest(piece.bytes()));
      lock.lock();
      product = std::move(made);
    }
    for (; stored_ < products_.size() && products_[stored_] != nullptr && products_[stored_]->is_made; ++stored_) {
      Product& next = *products_[stored_];
      for (const TensorData& piece : std::exchange(next.pieces, {})) {
        next.offsets.push_back(store_(piece.bytes(), next.digests[next.offsets.size()]));
      }
    }
  }

  const std::vector<int64_t>& offsets(size_t job) const { return products_[job]->offsets; }

 private:
  std::mutex mutex_;
  std::map<std::string, Product> known_;
  std::vector<Product*> products_;
  size_t stored_ = 0;
  Store store_;
};

// The largest goes first, so that the threads finish together. The rest keep their order, so that few wait in memory.
std::vector<size_t> order_of_work(const std::vector<Job>& jobs) {
  std::vector<size_t> order(jobs.size());
  std::iota(order.begin(), order.end(), 0);
  const auto largest = std::ranges::max_element(order, {}, [&](size_t job) { return jobs[job].bytes; });
  if (largest != order.end()) std::rotate(order.begin(), largest, largest + 1);
  return order;
}

}  // namespace

// The gaps between pieces read as zeros.
class PackedWeights::File {
 public:
  explicit File(const std::filesystem::path& path)
      : path_(path), file_(open(path.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666)) {
    if (!file_.is_open()) refuse();
  }

  int64_t store(ByteView piece, const std::string& content) {
    const auto [place, is_new] = places_.try_emplace({content, piece.size()}, header_.bytes);
    if (is_new) {
      header_.checksum += ts_checksum_piece(piece.data(), header_.bytes, std::ssize(piece));
      write_at(kStart + header_.bytes, piece);
      header_.bytes += round_up(std::ssize(piece), TS_ALIGNMENT);
    }
    return place->second;
  }

  int64_t bytes() const { return header_.bytes; }

  uint64_t finish(uint64_t seed) {
    if (ftruncate(file_.number(), kStart + header_.bytes) != 0) refuse();
    std::memcpy(header_.magic, TS_WEIGHTS_MAGIC, sizeof header_.magic);
    header_.checksum += seed;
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
  std::map<std::pair<std::string, size_t>, int64_t> places_;  // by digest and size
};

PackedWeights::PackedWeights(const Program& program, const std::vector<ModelKernel>& kernels,
                             const std::filesystem::path& path, const BuildOptions& options)
    : file_(std::make_unique<File>(path)) {
  std::vector<Packer> packers;
  for (size_t task = 0; task < kernels.size(); ++task)
    packers.emplace_back(program.tasks[task].dag, kernels[task].loops);
  std::vector<Job> jobs;
  const auto need = [&](const Argument& argument) {
    const Buffer& buffer = program.buffer(argument.buffer);
    if (buffer.kind == Buffer::Kind::Constant && constants_.try_emplace(argument.buffer, jobs.size()).second) {
      jobs.push_back({.constant = argument.buffer, .bytes = buffer.bytes()});
    }
  };
  std::map<std::string, size_t> packings;
  for (const Call& call : program.calls) {
    for (const IndexCheck& indices : call.checks) need(indices.indices);
    for (size_t position = 0; position < call.arguments.size(); ++position) {
      if (kernels[call.task.index()].loops.run_uses[position]) need(call.arguments[position]);
    }
    const Packer& packer = packers[call.task.index()];
    const auto [packing, is_new] = packings.try_emplace(packer.key_by_place(call), jobs.size());
    if (is_new) jobs.push_back({.call = &call, .bytes = packer.bytes()});
    calls_.push_back(packing->second);
  }

  Workshop workshop(jobs.size(),
                    [&](ByteView piece, const std::string& content) { return file_->store(piece, content); });
  const std::vector<size_t> order = order_of_work(jobs);
  in_parallel("packing", jobs.size(), options, [&](size_t turn) {
    const Job& job = jobs[order[turn]];
    if (job.call == nullptr) {
      workshop.deliver(order[turn], std::to_string(job.constant.value),
                       [&] { return std::vector{program.buffer(job.constant).value()}; });
    } else {
      const Packer& packer = packers[job.call->task.index()];
      const std::vector<TensorData> sources = packer.sources(program, *job.call);
      workshop.deliver(order[turn], packer.key_by_content(sources), [&] { return packer.pack(sources); });
    }
  });
  for (size_t job = 0; job < jobs.size(); ++job) offsets_.push_back(workshop.offsets(job));
}

PackedWeights::~PackedWeights() = default;

int64_t PackedWeights::bytes() const { return file_->bytes(); }

uint64_t PackedWeights::finish(uint64_t seed) { return file_->finish(seed); }

}  // namespace tilesmith
