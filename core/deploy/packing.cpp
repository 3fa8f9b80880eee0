#include "deploy/packing.h"

#include <algorithm>
#include <map>
#include <numeric>

#include "base/hash.h"
#include "loops/interpreter.h"
#include "runner/wire.h"

namespace tilesmith {
namespace {

// Writes down all that decides what some phases compute, and no names. Each structure is taken apart by a binding, so
// one that gains a field does not compile until that is written too.
class Recipe {
 public:
  Recipe(const ir::PhaseList& phases, const std::vector<int64_t>& prepared_bytes, int64_t argument_count)
      : argument_count_(argument_count) {
    put(prepared_bytes);
    for (const ir::Phase& phase : phases.phases) {
      phase_ = &phase;
      put(phase.sizes, phase.parallel, phase.registers, phase.body);
    }
  }

  std::string text() && { return digest(encoder_.take()); }

  std::vector<int64_t> arguments;  // of the DAG, in the order of their first use

 private:
  template <typename... Parts>
    requires(sizeof...(Parts) > 1)
  void put(const Parts&... parts) {
    (put(parts), ...);
  }
  template <typename T>
    requires std::is_scalar_v<T>
  void put(T value) {
    encoder_.put(value);
  }
  template <typename T>
  void put(const std::vector<T>& list) {
    put(list.size());
    for (const T& element : list) put(element);
  }

  void put(const Size& size) { put(size.fixed()); }
  void put(ir::Register id) { put(id.value); }
  void put(const Affine& value) { put(value.constant(), value.terms()); }
  void put(const Guard& guard) { put(guard.value, guard.size()); }
  void put(const ir::Fence&) {}

  void put(ir::MemoryId id) {
    const ir::Memory& memory = phase_->memories[id.index()];
    int64_t place = memory.place;
    if (memory.scope == ir::Scope::Argument) {
      const bool is_source = place < argument_count_;
      if (is_source && std::ranges::count(arguments, place) == 0) arguments.push_back(place);
      place = is_source ? -1 - (std::ranges::find(arguments, place) - arguments.begin()) : place - argument_count_;
    }
    put(memory.dtype, memory.scope, place);
    encoder_.put(digest(memory.table.bytes()));
  }

  void put(const ir::Statement& statement) {
    put(statement.content.index());
    std::visit([&](const auto& content) { put(content); }, statement.content);
  }

  void put(const ir::Resize& resize) {
    const auto& [result, source, fill] = resize;
    put(result, source, fill.has_value());
    if (fill) put(*fill);
  }

  template <typename T, typename... Options>
  static constexpr bool kIsAny = (std::is_same_v<T, Options> || ...);

  template <typename T>
    requires kIsAny<T, Scalar, Affine::Term, ir::SetLiteral, ir::Write, ir::LaneGuard, ir::Scaled>
  void put(const T& whole) {
    const auto& [a, b] = whole;
    put(a, b);
  }
  template <typename T>
    requires kIsAny<T, ir::RegisterType, ir::SetIndex, ir::Compute, ir::ReduceLanes, ir::Read, ir::For::Clamp, ir::If>
  void put(const T& whole) {
    const auto& [a, b, c] = whole;
    put(a, b, c);
  }
  template <typename T>
    requires kIsAny<T, ir::Dot, ir::For>
  void put(const T& whole) {
    const auto& [a, b, c, d] = whole;
    put(a, b, c, d);
  }
  void put(const ir::Prefetch&) {}
  void put(const ir::Address& address) {
    const auto& [a, b, c, d, e, f] = address;
    put(a, b, c, d, e, f);
  }

  int64_t argument_count_;
  const ir::Phase* phase_ = nullptr;
  Encoder encoder_;
};

}  // namespace

Packer::Packer(const Dag& dag, const ir::Kernel& kernel)
    : dag_(dag), phases_(kernel.prepare), prepared_bytes_(kernel.prepared_bytes) {
  if (kernel.takes_sizes) {
    phases_.phases.pop_back();
    prepared_bytes_.pop_back();
  }
  check(std::ranges::all_of(phases_.phases, [](const ir::Phase& phase) { return phase.sizes.empty(); }),
        "packing does not depend on sizes");
  Recipe recipe(phases_, prepared_bytes_, std::ssize(dag.arguments()));
  read_ = recipe.arguments;
  recipe_ = std::move(recipe).text();
}

int64_t Packer::bytes() const { return std::reduce(prepared_bytes_.begin(), prepared_bytes_.end()); }

std::vector<TensorData> Packer::sources(const Program& program, const Call& call) const {
  const std::vector<TensorId> tensors = dag_.arguments();
  std::map<BufferId, std::shared_ptr<const TensorData>> values;
  std::vector<TensorData> views;
  for (const int64_t position : read_) {
    const Tensor& tensor = dag_.tensor(tensors[position]);
    const Argument& argument = call.arguments[position];
    check(tensor.role == Role::Constant && argument.start().is_fixed(), "what is packed is the same in each run");
    std::shared_ptr<const TensorData>& value = values[argument.buffer];
    if (!value) value = std::make_shared<const TensorData>(program.buffer(argument.buffer).value());
    const int64_t start = argument.start().fixed(), unit = byte_size(tensor.dtype);
    const int64_t span =
        std::min(element_span(bound_shape(tensor.dims()), bound_shape(tensor.steps())), value->size() - start);
    views.emplace_back(tensor.dtype, Shape{span}, value->bytes().subspan(start * unit, span * unit), value);
  }
  return views;
}

std::vector<TensorData> Packer::pack(const std::vector<TensorData>& sources) const {
  std::vector<std::span<std::byte>> arguments(dag_.arguments().size());
  for (size_t source = 0; source < sources.size(); ++source) {
    const ByteView view = sources[source].bytes();
    arguments[read_[source]] = {const_cast<std::byte*>(view.data()), view.size()};  // the phases only read it
  }
  std::vector<Bytes> prepared;
  for (const int64_t bytes : prepared_bytes_) arguments.emplace_back(prepared.emplace_back(bytes));
  interpret(phases_, arguments);
  std::vector<TensorData> pieces;
  for (Bytes& bytes : prepared) {
    const Shape shape{std::ssize(bytes)};
    pieces.emplace_back(DType::UInt8, shape, std::move(bytes));
  }
  return pieces;
}

std::string Packer::key_by_place(const Call& call) const {
  std::string key = recipe_;
  for (const int64_t position : read_) {
    key += fmt::format(" {}+{}", call.arguments[position].buffer.value, call.arguments[position].start());
  }
  return key;
}

std::string Packer::key_by_content(const std::vector<TensorData>& sources) const {
  std::string key = recipe_;
  for (const TensorData& source : sources) key += digest(source.bytes());
  return key;
}

}  // namespace tilesmith
