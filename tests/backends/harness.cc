#include "backends/harness.h"

#include <gmock/gmock.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <map>
#include <numeric>

#include "backends/on_device.h"
#include "backends/registry.h"
#include "base/error.h"
#include "base/system.h"
#include "ir/evaluate.h"
#include "ir/shape_rules.h"
#include "ir/text.h"

namespace stretto::test {
namespace {

using Tensors = std::vector<Tensor>;

/// Bytes of 0xff that end `slack` bytes before a page that may not be touched.
Blob guarded_bytes(int64_t size, int64_t slack = 0) {
  const int64_t page = sysconf(_SC_PAGESIZE);
  const int64_t usable = round_up(size + slack, page);
  void* mapped = mmap(nullptr, usable + (2 * page), PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapped == MAP_FAILED) throw over_limit("cannot map {} bytes", usable);
  std::byte* first = static_cast<std::byte*>(mapped) + page;
  mprotect(first, usable, PROT_READ | PROT_WRITE);
  std::fill_n(first, usable, std::byte{0xff});
  const auto release = [=](const std::byte*) { munmap(mapped, usable + (2 * page)); };
  return {std::shared_ptr<const std::byte>(first + usable - slack - size, release), static_cast<size_t>(size)};
}

Tensor guarded_copy(const Tensor& x, int64_t slack = 0) {
  Tensor copy(x.dtype(), x.shape(), guarded_bytes(x.byte_size(), slack));
  std::copy_n(x.bytes(), x.byte_size(), copy.mutable_bytes());
  return copy;
}

std::vector<void*> addresses(const Tensors& tensors) {
  std::vector<void*> list(tensors.size());
  std::ranges::transform(tensors, list.begin(), &Tensor::mutable_bytes);
  return list;
}

// Rounding Winograd's transformed weights gives this many times the error of rounding the weights themselves.
constexpr double kWinogradMagnification = 5;
// A test compares some millions of elements.
constexpr double kDeviations = 7;

struct Setting {
  BackendChoice choice;
  int threads;
  bool constants;
  bool on_device = false;
  /// What the back end itself rounds the float32 operands of a product to.
  DType rounding = DType::kF32;
};

std::vector<Setting> make_settings() {
  std::vector<Setting> settings;
  const char* only = std::getenv("STRETTO_TEST_BACKEND");  // NOLINT(concurrency-mt-unsafe)
  const std::string family(only != nullptr ? make_backends({only})[0]->name() : "");
  for (BackendChoice choice : backend_choices()) {
    if (only != nullptr && choice.name != family) continue;
    if (only != nullptr) choice.name = only;
    if (make_backends(choice)[0]->device()) {
      settings.push_back({choice, 1, choice.instruction_set.empty(), true});
    } else if (choice.precision != "f32") {
      settings.push_back({choice, 2, true, false, choice.precision == "f16" ? DType::kF16 : DType::kBF16});
    } else if (choice.name == "reference" || choice.instruction_set == "reference") {
      settings.push_back({choice, 1, true});
    } else {
      settings.insert(settings.end(), {{choice, 1, true}, {choice, 3, true}, {choice, 2, false}});
    }
  }
  return settings;
}

/// How many of the first inputs are the factors of float32 products with weights.
size_t factor_count(const Op& op, const Tensors& inputs) {
  if (inputs.empty() || inputs[0].dtype() != DType::kF32) return 0;
  if (std::holds_alternative<op::Recurrent>(op)) return 3;
  return std::holds_alternative<op::MatMul>(op) || std::holds_alternative<op::Conv>(op) ||
                 std::holds_alternative<op::ConvTranspose>(op)
             ? 2
             : 0;
}

/// A device is given only what it takes: the host's kernels have their own turn.
std::vector<Setting> settings_for(const Op& op, const Tensors& inputs) {
  static const std::vector<Setting> kAll = make_settings();
  std::vector<Setting> settings = kAll;
  if (is_left_to_the_host(op, inputs))
    std::erase_if(settings, [](const Setting& setting) { return setting.on_device; });
  if (factor_count(op, inputs) == 0)
    std::erase_if(settings, [](const Setting& setting) { return is_half(setting.rounding); });
  return settings;
}

/// A back end may round any factor, so all are rounded beforehand, and only the error of float32 sums is left.
Tensors with_rounded_factors(const Op& op, Tensors inputs, DType dtype) {
  for (size_t i = 0; is_half(dtype) && i < factor_count(op, inputs); ++i) {
    for (const DType to : {dtype, DType::kF32}) inputs[i] = evaluate(op::Cast{to}, std::span(&inputs[i], 1))[0];
  }
  return inputs;
}

double root_mean_square(const Tensor& x) {
  const std::vector<double> values = x.to_vector<double>();
  return std::sqrt(std::inner_product(values.begin(), values.end(), values.begin(), 0.0) /
                   static_cast<double>(x.count()));
}

/// Winograd's method rounds its weights again, to float16. Each term of a sum is then off by up to 2^-11 of itself,
/// evenly and independently, so the error grows with the root of the sum's length.
double transform_error(const Setting& setting, const Outcome& outcome, const Tensors& inputs) {
  if (!is_half(setting.rounding) || !outcome.kernel.starts_with("conv_winograd")) return 0;
  const auto length = static_cast<double>(product(IntSpan(inputs[kWeights].shape()).subspan(1)));
  const double term = root_mean_square(inputs[kData]) * root_mean_square(inputs[kWeights]);
  return kDeviations * kWinogradMagnification * 0x1p-11 * term * std::sqrt(length / 3);
}

std::string describe(const Setting& setting, const Op& op, const Tensors& inputs) {
  Graph graph;
  Values operands;
  for (const Tensor& input : inputs) {
    operands.push_back(input ? graph.add_input(fmt::format("x{}", operands.size()), type_of(input)) : nullptr);
  }
  graph.add_output("y", graph.add_node(op, operands).output());
  return fmt::format("on {} {} {}, {} threads, {} constants:\n{}", setting.choice.name, setting.choice.precision,
                     setting.choice.instruction_set, setting.threads, setting.constants ? "with" : "without",
                     to_text(graph));
}

/// Nothing if the back end declines the node.
std::optional<Outcome> run(const Setting& setting, const Op& op, Tensors inputs) {
  if (setting.on_device) return Outcome{run_on_device(setting.choice, setting.constants, op, inputs)};
  Graph graph;
  Values operands(inputs.size());
  Tensors known(inputs.size());  // What the planner sees.
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!inputs[i]) continue;
    const bool constant = setting.constants && i > 0;
    inputs[i] = guarded_copy(inputs[i], constant ? 1 : 0);
    known[i] = constant ? inputs[i] : Tensor::borrow(inputs[i].dtype(), inputs[i].shape(), nullptr);
    operands[i] =
        constant ? graph.add_node(op::Constant{inputs[i]}, {}).output() : graph.add_input("x", type_of(inputs[i]));
  }
  const Node& node = graph.add_node(op, operands);
  const Backends backends = make_backends(setting.choice);
  const std::optional<Kernel> kernel = backends[0]->lower(node);
  if (!kernel) return std::nullopt;
  for (int64_t i = 0; i < std::ssize(inputs); ++i) {
    if (inputs[i] && known[i].bytes() != nullptr && !contains(kernel->any_alignment, i))
      known[i] = inputs[i] = guarded_copy(inputs[i]);
  }

  Tensors outputs;
  for (const Value* output : node.outputs()) {
    const Ints shape = to_ints(output->shape());
    outputs.emplace_back(output->dtype(), shape, guarded_bytes(byte_size(output->dtype(), shape)));
  }
  if (std::ranges::all_of(outputs, [](const Tensor& output) { return output.count() == 0; })) return Outcome{outputs};
  const FastFloatScope fast_floats;
  const Call call = kernel->plan({op, known, outputs, setting.threads});
  const int64_t scratch_bytes = round_up(call.scratch_bytes, kAlignment);
  const Tensor scratch(DType::kU8, {scratch_bytes}, guarded_bytes(scratch_bytes));
  Team team(setting.threads);
  call.run({addresses(inputs), addresses(outputs), scratch.mutable_bytes(), team});
  return Outcome{outputs, call.name, backends[0]->weight_bytes()};
}

void drop_absent_tail(Tensors& inputs) {
  while (!inputs.empty() && !inputs.back()) inputs.pop_back();
}

bool takes(const BackendChoice& choice, const Op& op, const Tensors& inputs) {
  Graph graph;
  Values operands(inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!inputs[i]) continue;
    operands[i] =
        i > 0 ? graph.add_node(op::Constant{inputs[i]}, {}).output() : graph.add_input("x", type_of(inputs[i]));
  }
  return make_backends(choice)[0]->lower(graph.add_node(op, operands)).has_value();
}

enum class Scope { kAll, kDevices, kConstants };

void check_settings(const Op& op, Tensors inputs, Tolerance tolerance, Scope scope) {
  drop_absent_tail(inputs);
  std::map<DType, std::pair<Tensors, Tensors>> cases;  // The inputs and the expected outputs, by rounding.
  for (const Setting& setting : settings_for(op, inputs)) {
    if (scope == Scope::kDevices && !setting.on_device) continue;
    if (scope == Scope::kConstants && (!setting.constants || (setting.on_device && !takes(setting.choice, op, inputs))))
      continue;
    auto& [given, expected] = cases[setting.rounding];
    if (expected.empty()) {
      given = with_rounded_factors(op, inputs, setting.rounding);
      expected = evaluate(op, given);
    }
    const std::optional<Outcome> outcome = run(setting, op, given);
    if (!outcome && setting.choice.name == "onednn") continue;  // It leaves the node to cpu, which has its own turn.
    ASSERT_TRUE(outcome) << "the node is declined " << describe(setting, op, inputs);
    Tolerance allowed = tolerance;
    allowed.absolute += transform_error(setting, *outcome, given);
    for (size_t i = 0; i < expected.size(); ++i) {
      ASSERT_TRUE(agrees(outcome->outputs[i], expected[i], allowed))
          << "output " << i << " of " << outcome->kernel << ' ' << describe(setting, op, inputs);
    }
  }
}

}  // namespace

testing::AssertionResult agrees(const Tensor& actual, const Tensor& expected, Tolerance tolerance) {
  if (actual == expected) return testing::AssertionSuccess();
  const std::vector<double> got = actual.to_vector<double>();
  const std::vector<double> wanted = expected.to_vector<double>();
  double largest = 0;
  for (const double value : wanted) largest = std::max(largest, std::isfinite(value) ? std::abs(value) : 0);
  const bool bytes = expected.dtype() == DType::kI8 || expected.dtype() == DType::kU8;
  if (!is_float(expected.dtype())) tolerance = {.absolute = bytes ? tolerance.steps : 0.0};
  for (size_t i = 0; i < got.size(); ++i) {
    if (got[i] == wanted[i] || (std::isnan(got[i]) && std::isnan(wanted[i]))) continue;
    const double allowed =
        (tolerance.of_itself * std::abs(wanted[i])) + (tolerance.of_largest * largest) + tolerance.absolute;
    if (std::isfinite(wanted[i]) && std::abs(got[i] - wanted[i]) <= allowed) continue;
    return testing::AssertionFailure() << fmt::format("element {} of {} is {}, not {}", i, describe(actual), got[i],
                                                      wanted[i]);
  }
  return is_float(expected.dtype()) || bytes ? testing::AssertionSuccess()
                                             : testing::AssertionFailure() << "the low bits differ";
}

std::optional<Outcome> run_on(const BackendChoice& choice, const Op& op, Tensors inputs, int threads) {
  drop_absent_tail(inputs);
  return run({choice, threads, true}, op, std::move(inputs));
}

void check(const Op& op, Tensors inputs, Tolerance tolerance) {
  check_settings(op, std::move(inputs), tolerance, Scope::kAll);
}

void check_on_devices(const Op& op, Tensors inputs, Tolerance tolerance) {
  check_settings(op, std::move(inputs), tolerance, Scope::kDevices);
}

void check_with_constants(const Op& op, Tensors inputs, Tolerance tolerance) {
  check_settings(op, std::move(inputs), tolerance, Scope::kConstants);
}

void check_refused(const Op& op, Tensors inputs, const std::string& text) {
  drop_absent_tail(inputs);
  for (const Setting& setting : settings_for(op, inputs)) {
    if (setting.choice.name == "onednn") continue;  // It takes no operator that checks its data.
    EXPECT_THAT([&] { run(setting, op, inputs); }, testing::ThrowsMessage<Error>(testing::HasSubstr(text)))
        << describe(setting, op, inputs);
  }
}

}  // namespace stretto::test
