#include "backends/harness.h"

#include <gmock/gmock.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>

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

struct Setting {
  BackendChoice choice;
  int threads;
  bool constants;
  bool on_device = false;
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
      continue;
    }
    settings.push_back({choice, 1, true});
    if (choice.name != "reference") settings.insert(settings.end(), {{choice, 3, true}, {choice, 2, false}});
  }
  return settings;
}

/// A device is given only what it takes: the host's kernels have their own turn.
std::vector<Setting> settings_for(const Op& op, const Tensors& inputs) {
  static const std::vector<Setting> kAll = make_settings();
  std::vector<Setting> settings = kAll;
  if (is_left_to_the_host(op, inputs))
    std::erase_if(settings, [](const Setting& setting) { return setting.on_device; });
  return settings;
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

Tensors run(const Setting& setting, const Op& op, Tensors inputs) {
  if (setting.on_device) return run_on_device(setting.choice, setting.constants, op, inputs);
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
  if (!kernel) throw internal_error("{} does not take {}", setting.choice.name, name(op));
  for (int64_t i = 0; i < std::ssize(inputs); ++i) {
    if (inputs[i] && known[i].bytes() != nullptr && !contains(kernel->any_alignment, i))
      known[i] = inputs[i] = guarded_copy(inputs[i]);
  }

  Tensors outputs;
  for (const Value* output : node.outputs()) {
    const Ints shape = to_ints(output->shape());
    outputs.emplace_back(output->dtype(), shape, guarded_bytes(byte_size(output->dtype(), shape)));
  }
  if (std::ranges::all_of(outputs, [](const Tensor& output) { return output.count() == 0; })) return outputs;
  const FastFloatScope fast_floats;
  const Call call = kernel->plan({op, known, outputs, setting.threads});
  const int64_t scratch_bytes = round_up(call.scratch_bytes, kAlignment);
  const Tensor scratch(DType::kU8, {scratch_bytes}, guarded_bytes(scratch_bytes));
  Team team(setting.threads);
  call.run({addresses(inputs), addresses(outputs), scratch.mutable_bytes(), team});
  return outputs;
}

testing::AssertionResult agrees(const Tensor& actual, const Tensor& expected, Tolerance tolerance) {
  if (actual == expected) return testing::AssertionSuccess();
  const std::vector<double> got = actual.to_vector<double>();
  const std::vector<double> wanted = expected.to_vector<double>();
  double largest = 0;
  for (const double value : wanted) largest = std::max(largest, std::isfinite(value) ? std::abs(value) : 0);
  if (!is_float(expected.dtype())) tolerance = kExact;
  for (size_t i = 0; i < got.size(); ++i) {
    if (got[i] == wanted[i] || (std::isnan(got[i]) && std::isnan(wanted[i]))) continue;
    const double allowed =
        (tolerance.of_itself * std::abs(wanted[i])) + (tolerance.of_largest * largest) + tolerance.absolute;
    if (std::isfinite(wanted[i]) && std::abs(got[i] - wanted[i]) <= allowed) continue;
    return testing::AssertionFailure() << fmt::format("element {} of {} is {}, not {}", i, describe(actual), got[i],
                                                      wanted[i]);
  }
  return is_float(expected.dtype()) ? testing::AssertionSuccess()
                                    : testing::AssertionFailure() << "the low bits differ";
}

void drop_absent_tail(Tensors& inputs) {
  while (!inputs.empty() && !inputs.back()) inputs.pop_back();
}

void check_settings(const Op& op, Tensors inputs, Tolerance tolerance, bool devices_only) {
  drop_absent_tail(inputs);
  const Tensors expected = evaluate(op, inputs);
  for (const Setting& setting : settings_for(op, inputs)) {
    if (devices_only && !setting.on_device) continue;
    const Tensors actual = run(setting, op, inputs);
    for (size_t i = 0; i < expected.size(); ++i) {
      ASSERT_TRUE(agrees(actual[i], expected[i], tolerance)) << "output " << i << ' ' << describe(setting, op, inputs);
    }
  }
}

}  // namespace

void check(const Op& op, Tensors inputs, Tolerance tolerance) {
  check_settings(op, std::move(inputs), tolerance, false);
}

void check_on_devices(const Op& op, Tensors inputs, Tolerance tolerance) {
  check_settings(op, std::move(inputs), tolerance, true);
}

void check_refused(const Op& op, Tensors inputs, const std::string& text) {
  drop_absent_tail(inputs);
  for (const Setting& setting : settings_for(op, inputs)) {
    EXPECT_THAT([&] { run(setting, op, inputs); }, testing::ThrowsMessage<Error>(testing::HasSubstr(text)))
        << describe(setting, op, inputs);
  }
}

}  // namespace stretto::test
