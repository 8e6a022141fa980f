#include "formats/torch/script/survey.h"

#include <algorithm>
#include <array>

#include "base/error.h"
#include "formats/torch/script/builtins.h"
#include "formats/torch/script/merge.h"

namespace stretto::torch::script {
namespace {

using Traits = Unknown::Traits;

// Each pass over a loop or a model may find more that varies. Real code is settled after two or three.
constexpr int kMaxLoopPasses = 4;
constexpr int kMaxModelPasses = 16;

/// These tell of a tensor, but not of its elements. So do those that begin with "is_".
constexpr auto kProperties = std::to_array<std::string_view>(
    {"device", "dim", "dtype", "layout", "len", "numel", "requires_grad", "shape", "size", "stride"});

Traits traits_of(const Item& item) {
  const auto* unknown = as_object<Unknown>(item);
  return unknown != nullptr ? unknown->traits : Traits{.may_be_none = item.is<None>(), .is_data = false};
}

Item join(const Item& a, const Item& b) {
  if (is_uninitialized(a) || is_uninitialized(b)) return is_uninitialized(a) ? b : a;
  Traits joined = traits_of(a);
  Traits other = traits_of(b);
  joined.weights.merge(other.weights);
  joined.may_be_none |= other.may_be_none;
  joined.is_data |= other.is_data;
  return make_object<Unknown>(std::move(joined));
}

/// How many parts a split most likely gives.
std::optional<int64_t> likely_parts(std::string_view name, const Items& in) {
  if (in.size() < 2) return std::nullopt;
  const bool is_listed = in[1].is<List>() && leading<Hidden>(in[1]) == nullptr;
  const bool is_counted = in[1].is<Dim>() && is_constant_number(in[1]);
  if ((name == "chunk" || name == "tensor_split") && is_counted) return in[1].as<Dim>()->value();
  if ((name == "split" || name == "split_with_sizes") && is_listed) return std::ssize(*in[1].elements());
  if (name == "tensor_split" && is_listed) return std::ssize(*in[1].elements()) + 1;
  return std::nullopt;
}

class Surveyor final : public Machine {
 public:
  Surveyor(Survey& found, const CustomFactories& custom) : found_(found), custom_(custom) {}

  /// Whether a run is likely to meet a missing operator.
  bool is_blocked() const { return is_blocked_; }

  Item weight(const Pickled& tensor, const std::string& path) override {
    positions_[&tensor] = found_.weights.size();
    found_.weights.push_back({&tensor, path});
    return make_object<Unknown>(Traits{{&tensor}, false});
  }

  Item settle(const Item& number, std::string_view what) override {
    if (number.is<ObjectRef>()) throw Undecided();
    throw invalid("{} cannot be {}", what, describe(number));
  }

  Item run(const Builtin& builtin, const Items& arguments) override {
    try {
      if (builtin.name == "prim::min" && arguments.size() == 1) return builtin.function(*this, {zipped(arguments[0])});
      return builtin.function(*this, arguments);
    } catch (const Undecided&) {
      if (builtin.edits) heap().hide(arguments[0]);
      return make_object<Unknown>(Traits{.is_data = false});
    }
  }

  Item apply(std::string_view name, Arguments& arguments) override {
    if (!is_builtin(name) && !is_supported(name, custom_)) {
      found_.missing.emplace(name);
      is_blocked_ = true;
    } else if (std::optional<Item> number = calculate(name, arguments)) {
      return std::move(*number);
    }
    count_work();
    const std::string_view op = name.substr(name.rfind(':') + 1);
    const Item result = make_object<Unknown>(result_traits(name, op, arguments));
    const std::optional<int64_t> parts = likely_parts(op, arguments.positional);
    return parts ? call("aten::mul", {make_list({result}), *parts}) : result;
  }

  std::variant<Items, bool> branch(const OpenBranch& open) override {
    const Path yes = follow(open.if_true.run);
    const Path no = follow(open.if_false.run);
    // Other branches tell ranks and types apart, and most of what they lead to is never needed.
    const bool either_may_run = traits_of(open.condition).is_data;
    is_blocked_ |= (yes.is_blocked && (either_may_run || no.is_blocked || no.failure)) ||
                   (no.is_blocked && (either_may_run || yes.failure));
    if (yes.failure && no.failure) throw Error(*yes.failure);
    if (yes.failure || no.failure) return commit(*this, (yes.failure ? no : yes).outcome);
    return commit(*this, merge(*this, yes.outcome, no.outcome, join, Sharing::kIgnore));
  }

  std::optional<Items> loop(const OpenLoop& open) override {
    const Item index = make_object<Unknown>(Traits{.may_be_none = false, .is_data = false});
    Items carried = open.initial;
    bool has_changed = true;
    const auto watch = [&](const Item& a, const Item& b) {
      Item joined = join(a, b);
      has_changed |= as_object<Unknown>(a) == nullptr || traits_of(joined) != traits_of(a);
      return joined;
    };
    for (int pass = 0; pass < kMaxLoopPasses && std::exchange(has_changed, false); ++pass) {
      const Path body = follow([&] { return open.body(index, carried); });
      is_blocked_ |= body.is_blocked;
      if (!body.failure) carried = commit(*this, merge(*this, {carried}, body.outcome, watch, Sharing::kIgnore));
    }
    return carried;
  }

 private:
  struct Path {
    Outcome outcome;
    std::optional<Error> failure;
    bool is_blocked;
  };

  Path follow(const std::function<Items()>& code) {
    Path path{};
    const bool was_blocked = std::exchange(is_blocked_, false);
    try {
      path.outcome = heap().speculate(code);
    } catch (const Error& error) {
      if (error.kind() == ErrorKind::kLimit) throw;
      path.failure = error;
    }
    path.is_blocked = std::exchange(is_blocked_, was_blocked);
    return path;
  }

  /// zip() is saved as a loop over the least of some lengths, which in practice are equal: a known one stands for all.
  Item zipped(const Item& lengths) {
    Items known = elements(*this, lengths);
    std::erase_if(known, [](const Item& item) { return !is_constant_number(item) || identical(item, INT64_MAX); });
    return known.empty() ? lengths : make_list(std::move(known));
  }

  /// The result of arithmetic on constants.
  std::optional<Item> calculate(std::string_view name, const Arguments& arguments) {
    if (!arguments.keywords.empty() || !std::ranges::all_of(arguments.positional, is_constant_number))
      return std::nullopt;
    try {
      Graph graph;
      Builder b(graph);
      Memory memory(b);
      Item result = call_operator(memory, name, arguments, {});
      spend(graph.nodes().size());
      if (is_constant_number(result)) return result;
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): a build reports it, if one gets here.
    }
    return std::nullopt;
  }

  bool has_data(const Item& item) {
    const Descent descent(*this);
    if (item.elements() == nullptr) return traits_of(item).is_data;
    return std::ranges::any_of(*item.elements(), [&](const Item& element) { return has_data(element); });
  }

  Traits result_traits(std::string_view name, std::string_view op, const Arguments& arguments) {
    const Items& in = arguments.positional;
    Traits traits{.may_be_none = op == "get" || op == "__getitem__" || op == "pop"};
    traits.is_data = std::ranges::count(kProperties, op) == 0 && !op.starts_with("is_") &&
                     std::ranges::any_of(in, [&](const Item& item) { return has_data(item); });
    if (const Item* written = written_argument(name, arguments)) {
      traits.weights = traits_of(*written).weights;
      for (const Pickled* tensor : traits.weights) found_.weights[positions_.at(tensor)].is_written = true;
    } else if (!in.empty() && (op == "__getitem__" || may_share_storage(name))) {
      traits.weights = traits_of(in[0]).weights;
    }
    spend(traits.weights.size());
    return traits;
  }

  Survey& found_;
  const CustomFactories& custom_;
  std::unordered_map<const Pickled*, size_t> positions_;
  bool is_blocked_ = false;
};

std::optional<std::vector<Port>> find_outputs(Module& module, const Item& result, const Expression& type) {
  try {
    std::vector<Port> ports;
    for (const Output& output : flatten_result(module, result, type)) {
      ports.push_back({output.name, number_type_of(*output.type).value_or(DType::kF32), std::nullopt, false});
    }
    return ports;
  } catch (const Undecided&) {
    return std::nullopt;
  }
}

/// Takes nothing for granted about the attributes in `found.assigned`, and adds those that it sees assigned.
void survey_once(Surveyor& m, const Archive& archive, const Function& method, const ImportOptions& options,
                 Survey& found) {
  Module module(m, archive);
  for (const Attribute& attribute : found.assigned) {
    set_entry(m, attribute.owner(module).attributes, attribute.name, make_object<Unknown>());
  }
  const Snapshot before(module);
  Items arguments = make_arguments(module, archive, method, options, [&](const Input& input) {
    found.inputs.push_back(input);
    return make_object<Unknown>(Traits{.may_be_none = false});
  });
  const Item result = module.call(method, std::move(arguments));
  found.outputs = find_outputs(module, result, result_type(archive.root_class(), method));
  found.assigned.merge(before.changed());
}

}  // namespace

Survey survey(const Archive& archive, const Function& method, const ImportOptions& options) {
  std::set<Attribute> assigned;
  for (int pass = 0; pass < kMaxModelPasses; ++pass) {
    Survey found{.assigned = assigned};
    Surveyor surveyor(found, options.operators);
    try {
      survey_once(surveyor, archive, method, options, found);
    } catch (const Undecided&) {
      throw invalid("the model's code uses an object where it needs a number");
    } catch (const Error&) {
      if (!surveyor.is_blocked()) throw;
      require_operators(found.missing, options.operators);
    }
    if (found.assigned == assigned) {
      if (surveyor.is_blocked()) require_operators(found.missing, options.operators);
      return found;
    }
    assigned = found.assigned;
  }
  throw over_limit("the attributes that the model assigns are not settled after {} runs", kMaxModelPasses);
}

}  // namespace stretto::torch::script
