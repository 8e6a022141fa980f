// Predictors: an engine, and a slot for each of its inputs and outputs.
#include <fmt/format.h>
#include <pd_predictor.h>

#include <algorithm>
#include <chrono>

#include "api/paddle/arrays.h"
#include "api/paddle/config.h"
#include "api/paddle/failures.h"
#include "api/paddle/quantizer.h"
#include "api/paddle/slot.h"

namespace stretto::paddle_c {
namespace {

// Enough for steady figures, and few enough not to hold up the program's end.
constexpr int64_t kMaxProfileRuns = 10;

/// All of a predictor's inputs, or all of its outputs. The engine has a LoD as a port of its own, "NAME.lod".
class Slots {
 public:
  struct Entry {
    std::shared_ptr<Slot> slot;
    size_t port;
    std::optional<size_t> lod_port;
  };

  Slots(const std::shared_ptr<const Engine>& engine, bool inputs) : what_(inputs ? "input" : "output") {
    const std::vector<Port>& ports = inputs ? engine->inputs() : engine->outputs();
    for (size_t i = 0; i < ports.size(); ++i) {
      const auto owns = [&](const Entry& entry) {
        return !entry.lod_port && entry.slot->name() + ".lod" == ports[i].name;
      };
      if (const auto owner = std::ranges::find_if(entries_, owns); owner != entries_.end()) {
        owner->lod_port = i;
      } else {
        entries_.push_back({std::make_shared<Slot>(ports[i], inputs, engine), i});
      }
    }
  }

  const std::vector<Entry>& entries() const { return entries_; }

  std::vector<std::string> names() const {
    std::vector<std::string> all;
    for (const Entry& entry : entries_) all.push_back(entry.slot->name());
    return all;
  }

  PD_Tensor* handle(const char* name) const {
    const std::string_view wanted = required(name, "the name");
    for (const Entry& entry : entries_) {
      if (entry.slot->name() == wanted) return new PD_Tensor{entry.slot};
    }
    fail("the model has no {0} \"{1}\"; its {0}s are \"{2}\"", what_, wanted, fmt::join(names(), "\", \""));
  }

  PD_IOInfos* describe(const std::vector<Port>& ports) const {
    return make_array(&PD_IOInfos::io_info, entries_, [&](const Entry& entry) {
      const Port& port = ports[entry.port];
      std::unique_ptr<PD_IOInfo, Release> info(new PD_IOInfo{nullptr, nullptr, to_paddle(port.dtype)});
      info->name = make_text(port.name);
      info->shape = make_array(&PD_OneDimArrayInt64::data, declared_shape(port));
      return info.release();
    });
  }

 private:
  std::string_view what_;
  std::vector<Entry> entries_;
};

/// Operators work on the innermost level. Without a LoD there are no offsets.
Tensor to_offsets(const Lod& lod) {
  const std::span<const size_t> level = lod.empty() ? std::span<const size_t>() : lod.back();
  Tensor offsets = Tensor::zeros(DType::kInt64, {std::ssize(level)});
  std::ranges::copy(level, offsets.values<int64_t>().begin());
  return offsets;
}

Lod to_lod(const Tensor& result) {
  const Tensor on_host = result.to_host();
  const std::span offsets = on_host.values<int64_t>();
  return offsets.empty() ? Lod() : Lod{std::vector<size_t>(offsets.begin(), offsets.end())};
}

/// What a predictor keeps of its config, and hands on to its clones.
struct Habits {
  bool profile;
  bool quiet;
  std::optional<void*> stream;
  std::shared_ptr<Quantizer> quantizer;  ///< Until the engine has been through it.
};

}  // namespace
}  // namespace stretto::paddle_c

using namespace stretto;            // NOLINT(google-build-using-namespace): the C functions cannot be inside it.
using namespace stretto::paddle_c;  // NOLINT(google-build-using-namespace)

struct PD_Predictor {  // NOLINT(readability-identifier-naming): pd_common.h names it.
  PD_Predictor(Engine loaded, Habits inherited)
      : engine(std::make_shared<Engine>(std::move(loaded))),
        habits(std::move(inherited)),
        inputs(engine, true),
        outputs(engine, false) {
    if (habits.stream) engine->set_stream(habits.stream);
  }

  std::vector<Tensor> arguments() const {
    std::vector<Tensor> tensors(engine->inputs().size());
    for (const auto& [slot, port, lod_port] : inputs.entries()) {
      tensors[port] = slot->argument();
      if (lod_port) tensors[*lod_port] = to_offsets(slot->lod);
    }
    return tensors;
  }

  /// Programs warm up on blank inputs. Those cannot calibrate, and leave it to a later run.
  void calibrate() {
    try {
      *engine = habits.quantizer->quantized(*engine, arguments());
    } catch (const Error& error) {
      warn(habits.quiet, fmt::format("this run is not in int8: {}", error.what()), "PD_PredictorRun");
      if (error.kind() != ErrorKind::kBadInput) habits.quantizer.reset();
      return;
    }
    habits.quantizer.reset();
    if (habits.stream) engine->set_stream(habits.stream);
    if (!has_int8_layers(*engine)) warn(habits.quiet, "calibration has left every layer in float", "PD_PredictorRun");
  }

  void run() {
    for (const Slots::Entry& output : outputs.entries()) output.slot->clear();
    if (habits.quantizer) calibrate();
    const auto start = std::chrono::steady_clock::now();
    const std::vector<Tensor> results = engine->run(arguments());
    time += std::chrono::steady_clock::now() - start;
    ++runs;
    for (const auto& [slot, port, lod_port] : outputs.entries()) {
      slot->store(results[port]);
      if (lod_port) slot->lod = to_lod(results[*lod_port]);
    }
    const std::vector<std::string> warnings = engine->warnings();
    for (; warned < warnings.size(); ++warned) warn(habits.quiet, warnings[warned], "PD_PredictorRun");
  }

  void print_profile() const {
    const std::string layers = engine->profile(arguments(), static_cast<int>(std::min(runs, kMaxProfileRuns)));
    fmt::print(stderr, "Profiling report: runs {}, mean {:.3f} ms. By layer, on the latest inputs:\n{}", runs,
               time.count() / static_cast<double>(runs), layers);
  }

  std::shared_ptr<Engine> engine;
  Habits habits;
  Slots inputs;
  Slots outputs;
  int64_t runs = 0;
  std::chrono::duration<double, std::milli> time{};
  size_t warned = 0;
};

namespace {

PD_Predictor& checked(PD_Predictor* predictor) { return *required(predictor, "the predictor"); }

}  // namespace

PD_Predictor* PD_PredictorCreate(PD_Config* config) {
  return guarded([&] {
    adopt(required(config, "the config"));
    auto [engine, awaits_calibration] = load(*config);
    return new PD_Predictor(std::move(engine),
                            {config->profile, config->quiet, config->gpu ? config->stream : std::nullopt,
                             awaits_calibration ? std::make_shared<Quantizer>() : nullptr});
  });
}

PD_Predictor* PD_PredictorClone(PD_Predictor* predictor) {
  return guarded([&] {
    const PD_Predictor& original = checked(predictor);
    return new PD_Predictor(original.engine->clone(), original.habits);
  });
}

void PD_PredictorDestroy(PD_Predictor* predictor) {
  if (predictor != nullptr && predictor->habits.profile && predictor->runs > 0) {
    guarded([&] { predictor->print_profile(); });
  }
  delete predictor;
}

size_t PD_PredictorGetInputNum(PD_Predictor* predictor) {
  return guarded([&] { return checked(predictor).inputs.entries().size(); });
}

size_t PD_PredictorGetOutputNum(PD_Predictor* predictor) {
  return guarded([&] { return checked(predictor).outputs.entries().size(); });
}

PD_OneDimArrayCstr* PD_PredictorGetInputNames(PD_Predictor* predictor) {
  return guarded([&] { return make_array(&PD_OneDimArrayCstr::data, checked(predictor).inputs.names(), copy_text); });
}

PD_OneDimArrayCstr* PD_PredictorGetOutputNames(PD_Predictor* predictor) {
  return guarded([&] { return make_array(&PD_OneDimArrayCstr::data, checked(predictor).outputs.names(), copy_text); });
}

PD_IOInfos* PD_PredictorGetInputInfos(PD_Predictor* predictor) {
  return guarded([&] { return checked(predictor).inputs.describe(predictor->engine->inputs()); });
}

PD_IOInfos* PD_PredictorGetOutputInfos(PD_Predictor* predictor) {
  return guarded([&] { return checked(predictor).outputs.describe(predictor->engine->outputs()); });
}

PD_Tensor* PD_PredictorGetInputHandle(PD_Predictor* predictor, const char* name) {
  return guarded([&] { return checked(predictor).inputs.handle(name); });
}

PD_Tensor* PD_PredictorGetOutputHandle(PD_Predictor* predictor, const char* name) {
  return guarded([&] { return checked(predictor).outputs.handle(name); });
}

PD_Bool PD_PredictorRun(PD_Predictor* predictor) {
  return guarded([&] {
    checked(predictor).run();
    return true;
  });
}

void PD_PredictorClearIntermediateTensor(PD_Predictor* /*predictor*/) {}

uint64_t PD_PredictorTryShrinkMemory(PD_Predictor* predictor) {
  return guarded([&] { return checked(predictor).engine->release_memory(); });
}

// PaddleSharp reads the first line, and holds back the newer functions from a version below 3.
const char* PD_GetVersion() {
  return guarded([] {
    static const std::string kText = fmt::format("version: 3.0.0\nstretto: {}\n", version());
    return kText.c_str();
  });
}
