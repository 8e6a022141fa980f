// Opens an engine file, and picks among the graphs that it holds.
#include <algorithm>

#include "base/build_id.h"
#include "base/log.h"
#include "base/text.h"
#include "formats/engine_file/decoder.h"
#include "formats/engine_file/engine_file.h"
#include "ir/verifier.h"

namespace stretto::engine_file {
namespace {

// A subgraph lies four tables below its graph, so this bounds the stack and still allows 250 of them in one another.
constexpr flatbuffers::uoffset_t kMaxDepth = 1024;

const fb::Index& verified_index(const Blob& bytes) {
  const auto* data = reinterpret_cast<const uint8_t*>(bytes.bytes().data());
  if (bytes.size() < FLATBUFFERS_MAX_BUFFER_SIZE) {
    // No table is shared, and each takes at least four bytes.
    flatbuffers::Verifier verifier(data, bytes.size(), kMaxDepth, bytes.size() / 4);
    if (fb::VerifyIndexBuffer(verifier)) return *fb::GetIndex(data);
  }
  throw invalid("the engine file is damaged: its index is malformed");
}

Port read_port(const fb::Port& stored, Decoder& from) {
  Type type = from.type(*stored.type());
  Port port{from.text(stored.name()), type.dtype, std::nullopt, stored.typed()};
  if (stored.type()->sizes() != nullptr) port.shape = std::move(type.shape);
  return port;
}

void refuse_cut(const std::vector<std::string>& wanted, const std::vector<Port>& ports, std::string_view what) {
  if (wanted.empty() || std::ranges::equal(wanted, ports, {}, {}, &Port::name)) return;
  throw invalid_argument("an engine file keeps the {0} that it was saved with; give {0} when loading the model itself",
                         what);
}

void fix_sizes(Port& port, const Ints& sizes) {
  Shape shape;
  for (const int64_t size : sizes) {
    const size_t axis = shape.size();
    const bool declared = port.shape && axis < port.shape->size();
    shape.push_back(declared ? (*port.shape)[axis] : Dim::symbol(fmt::format("{}[{}]", port.name, axis)));
    if (size >= 0 || shape.back().is_constant()) shape.back() = size;
  }
  if (port.shape && provably_different(*port.shape, shape)) {
    throw invalid_argument("the shape {} is given for input {}, but the engine file has fixed it to {}",
                           to_string(sizes), quote(port.name), to_string(*port.shape));
  }
  port.shape = std::move(shape);
}

class Reader final : public SavedEngine {
 public:
  Reader(const Blob& content, const ImportOptions& options)
      : file_(open_container(content)), index_(verified_index(file_.index)) {
    read_description();
    refuse_cut(options.inputs, inputs_, "inputs");
    refuse_cut(options.outputs, outputs_, "outputs");
    for (const auto& [input, sizes] : options.shapes) {
      const auto port = std::ranges::find(inputs_, input, &Port::name);
      if (port == inputs_.end()) throw invalid_argument("a shape is given for {}, which is no input", quote(input));
      fix_sizes(*port, sizes);
    }
  }

  const std::vector<Port>& inputs() const override { return inputs_; }
  const std::vector<Port>& outputs() const override { return outputs_; }
  const Metadata& metadata() const override { return metadata_; }
  std::vector<Variable> variables() const override { return variables_; }
  const Settings& settings() const override { return settings_; }

  Graph build(const std::vector<Type>& types, const std::shared_ptr<Specialization>& specialization) const override {
    const auto [chosen, fixed] = choose(types, *specialization);
    return read_program(*chosen->program(), fixed);
  }

  std::optional<Fused> fused(std::string_view key, const std::vector<Type>& types,
                             Specialization& specialization) const override {
    if (flatbuffers::GetString(index_.fused_for()) != key) return std::nullopt;
    const auto [chosen, fixed] = choose(types, specialization);
    // With more sizes known, the passes may do better.
    if (!fixed.empty() || chosen->fused() == nullptr || chosen->rewrites() == nullptr) return std::nullopt;
    try {
      Fused made{read_program(*chosen->fused(), {}), {}};
      Decoder from(file_, *chosen->sizes());
      for (const fb::Count* rule : *chosen->rewrites()) made.rewrites[from.text(rule->name())] = rule->count();
      return made;
    } catch (const Error& error) {
      log(LogLevel::kWarning, "the engine file's fused graph is ignored: {}", error.what());
      return std::nullopt;
    }
  }

  std::vector<PackedWeights> packed_weights() const override {
    const std::string own = build_id();
    if (index_.packed() == nullptr || own.empty() || flatbuffers::GetString(index_.packed_by()) != own) return {};
    std::vector<PackedWeights> all;
    Decoder from(file_, *index_.sizes());
    for (const fb::Packed* each : *index_.packed()) {
      const Blob bytes = file_.weights.slice(each->bytes()->offset(), from.tensor(*each->bytes()).byte_size());
      all.push_back({from.tensor(*each->source()), from.text(each->layout()), bytes});
    }
    return all;
  }

 private:
  void read_description() {
    Decoder from(file_, *index_.sizes());
    for (const fb::Port* port : *index_.inputs()) inputs_.push_back(read_port(*port, from));
    for (const fb::Port* port : *index_.outputs()) outputs_.push_back(read_port(*port, from));
    for (const fb::Variable* variable : *index_.variables()) {
      variables_.push_back({read_port(*variable->port(), from), from.tensor(*variable->initial())});
    }
    for (const fb::Entry* entry : *index_.metadata()) {
      metadata_.emplace_back(from.text(entry->key()), from.text(entry->value()));
    }
    settings_ = {from.text(index_.precision()), {}, from.text(index_.ranges())};
    for (const flatbuffers::String* layer : *index_.keep_f32()) settings_.keep_f32.push_back(from.text(layer));
  }

  Graph read_program(const fb::Program& program, const Bindings& fixed) const {
    Graph graph = Decoder(file_, *program.sizes(), fixed).graph(*program.graph());
    if (graph.inputs().size() != inputs_.size() + variables_.size() ||
        graph.outputs().size() != outputs_.size() + variables_.size()) {
      throw invalid("the engine file is damaged: a graph has other inputs or outputs than the model");
    }
    try {
      verify(graph);
    } catch (const Error& error) {
      throw invalid("the engine file is damaged: {}", error.what());
    }
    return graph;
  }

  /// What the build takes for granted once the symbols in `fixed` have their values.
  std::pair<std::vector<Type>, Assumptions> conditions(const fb::Build& build, const Bindings& fixed) const {
    Decoder from(file_, *build.sizes(), fixed);
    std::vector<Type> types;
    Assumptions assumed;
    for (const fb::Type* type : *build.types()) types.push_back(from.type(*type));
    for (const fb::AssumedSize* size : *build.assumed_sizes()) {
      assumed.sizes.push_back({from.size(size->size()), size->value()});
    }
    for (const fb::AssumedInput* input : *build.assumed_inputs()) {
      assumed.inputs[from.text(input->name())] = from.tensor(*input->value());
    }
    return {std::move(types), std::move(assumed)};
  }

  /// The values that `types` give to the build's symbols, unless it provably does not suit them or the example.
  std::optional<Bindings> match(const fb::Build& build, const std::vector<Type>& types,
                                const Specialization& given) const {
    const auto alike = [](const Type& a, const Type& b) { return a.dtype == b.dtype && a.rank() == b.rank(); };
    const std::vector<Type> stored = conditions(build, {}).first;
    if (!std::ranges::equal(stored, types, alike)) return std::nullopt;
    Bindings fixed;
    for (size_t i = 0; i < types.size(); ++i) {
      for (size_t axis = 0; axis < types[i].shape.size(); ++axis) {
        const std::string* symbol = stored[i].shape[axis].symbol_name();
        if (const Dim& size = types[i].shape[axis]; symbol != nullptr && size.is_constant()) {
          fixed.emplace(*symbol, size.value());
        }
      }
    }
    const auto [narrowed, assumed] = conditions(build, fixed);
    const auto fits = [](const Type& a, const Type& b) { return !provably_different(a.shape, b.shape); };
    const auto broken = [](const Assumptions::Size& size) { return provably_different(size.formula, size.value); };
    const auto differs = [&](const auto& input) {
      return given.example.contains(input.first) && given.example.at(input.first) != input.second;
    };
    const bool suits = std::ranges::equal(narrowed, types, fits) && std::ranges::none_of(assumed.sizes, broken) &&
                       std::ranges::none_of(assumed.inputs, differs);
    return suits ? std::optional(std::move(fixed)) : std::nullopt;
  }

  /// The first build that suits, and the values that `types` give to its symbols. Passes its assumptions on.
  std::pair<const fb::Build*, Bindings> choose(const std::vector<Type>& types, Specialization& given) const {
    std::vector<Type> actual = types;
    if (!given.example.empty()) {
      for (Type& type : actual) type.shape = to_shape(evaluate(type.shape, given.bindings));
    }
    for (const fb::Build* build : *index_.builds()) {
      std::optional<Bindings> fixed = match(*build, actual, given) ? match(*build, types, given) : std::nullopt;
      if (!fixed) continue;
      given.assumptions = conditions(*build, *fixed).second;
      return {build, std::move(*fixed)};
    }
    if (given.example.empty()) throw NeedsExample("the engine file holds graphs for particular inputs only");
    throw bad_input(
        "the model's graph depends on its inputs, and the engine file holds none for these; load the model itself, run "
        "it on such inputs, and save it again");
  }

  Container file_;
  const fb::Index& index_;
  std::vector<Port> inputs_;
  std::vector<Port> outputs_;
  std::vector<Variable> variables_;
  Metadata metadata_;
  Settings settings_;
};

}  // namespace

std::unique_ptr<Model> open(const Blob& content, const std::string& /*path*/, const ImportOptions& options) {
  return std::make_unique<Reader>(content, options);
}

}  // namespace stretto::engine_file
