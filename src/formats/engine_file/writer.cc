// Writes an engine file.
#include "base/build_id.h"
#include "formats/engine_file/encoder.h"
#include "formats/engine_file/engine_file.h"
#include "ir/verifier.h"

namespace stretto::engine_file {
namespace {

class Writer {
 public:
  void write(const Contents& contents, const std::string& path) {
    out_.Finish(index(contents));
    write_container(path, std::as_bytes(std::span(out_.GetBufferPointer(), out_.GetSize())), weights_);
  }

 private:
  Offset<fb::Program> program(const Graph& graph) {
    Encoder to(out_, weights_);
    const auto encoded = to.graph(graph);
    verify(graph);  // As the reader will.
    return fb::CreateProgram(out_, to.sizes(), encoded);
  }

  Offset<fb::Build> build(const Build& build) {
    Encoder to(out_, weights_);
    const auto types = to.list(build.graph.inputs(), [&](const Value* x) { return to.type(x->dtype(), &x->shape()); });
    const auto sizes = to.list(build.assumptions.sizes, [&](const Assumptions::Size& size) {
      return fb::CreateAssumedSize(out_, to.size(size.formula), size.value);
    });
    const auto inputs = to.list(build.assumptions.inputs, [&](const auto& input) {
      return fb::CreateAssumedInput(out_, to.text(input.first), to.tensor(input.second));
    });
    const auto portable = program(build.graph);
    if (!build.fused) return fb::CreateBuild(out_, to.sizes(), types, sizes, inputs, portable);

    const auto fused = program(build.fused->graph);
    const auto rewrites = to.list(build.fused->rewrites, [&](const auto& rule) {
      return fb::CreateCount(out_, to.text(rule.first), rule.second);
    });
    return fb::CreateBuild(out_, to.sizes(), types, sizes, inputs, portable, fused, rewrites);
  }

  Offset<fb::Index> index(const Contents& contents) {
    Encoder to(out_, weights_);
    const auto port = [&](const Port& x) {
      return fb::CreatePort(out_, to.text(x.name), to.type(x.dtype, x.shape ? &*x.shape : nullptr), x.typed);
    };
    const auto inputs = to.list(contents.inputs, port);
    const auto outputs = to.list(contents.outputs, port);
    const auto variables = to.list(contents.variables, [&](const Variable& variable) {
      return fb::CreateVariable(out_, port(variable.port), to.tensor(variable.initial));
    });
    const auto metadata = to.list(contents.metadata, [&](const auto& entry) {
      return fb::CreateEntry(out_, to.text(entry.first), to.text(entry.second));
    });
    const auto builds = to.list(contents.builds, [&](const Build& each) { return build(each); });
    const auto packed = to.list(contents.packed, [&](const PackedWeights& each) {
      const Tensor bytes(DType::kU8, {static_cast<int64_t>(each.packed.size())}, each.packed);
      return fb::CreatePacked(out_, to.tensor(each.source), to.text(each.layout), to.tensor(bytes));
    });
    const Settings& settings = contents.settings;
    const auto keep_f32 = to.list(settings.keep_f32, [&](const std::string& layer) { return to.text(layer); });
    return fb::CreateIndex(out_, to.sizes(), inputs, outputs, variables, metadata, to.text(settings.precision),
                           keep_f32, to.text(settings.ranges), builds, to.text(contents.fused_for), packed,
                           to.text(build_id()));
  }

  flatbuffers::FlatBufferBuilder out_;
  Weights weights_;
};

}  // namespace

void write(const Contents& contents, const std::string& path) { Writer().write(contents, path); }

}  // namespace stretto::engine_file
