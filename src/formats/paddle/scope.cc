#include "formats/paddle/scope.h"

#include <algorithm>

#include "base/limits.h"
#include "base/text.h"
#include "formats/paddle/lod.h"
#include "formats/paddle/operators.h"

namespace stretto::paddle {
namespace {

bool is_read(const Slot& slot) { return !std::ranges::all_of(slot.variables, &std::string::empty); }

/// Operations have no names, but PIR notes the layer that made each, and legacy variables are named after theirs.
Origin origin_of(const Operation& operation) {
  const auto layer = operation.attributes.find("struct_name");
  if (layer != operation.attributes.end() && !layer->second.texts.empty()) {
    return {layer->second.texts[0], operation.kind};
  }
  const auto result = std::ranges::find_if(operation.outputs, is_read);
  return {result != operation.outputs.end() ? result->variables[0] : "", operation.kind};
}

/// Two inputs have symbols of their own for the same rows, and their sum has the broadcast of those.
bool may_keep_rows(const Dim& after, const Dim& before) {
  return after == before ||
         (!provably_different(after, 1) && !before.is_constant() && broadcast(after, before) == after);
}

void pass_lod(const Item& input, Items& results) {
  const auto* source = std::get_if<Dense>(&input);
  if (source == nullptr || source->lod == nullptr) return;
  for (Item& result : results) {
    auto* dense = std::get_if<Dense>(&result);
    if (dense != nullptr && dense->value->rank() > 0 && may_keep_rows(dense->value->size(0), source->value->size(0))) {
      dense->lod = source->lod;
    }
  }
}

}  // namespace

Item Scope::find(const std::string& name) {
  if (const auto found = items_.find(name); found != items_.end()) return found->second;
  if (parent_ != nullptr) {
    return items_[name] = capture_ ? capture_item(parent_->find(name), capture_) : parent_->find(name);
  }
  if (const auto stored = import_.parameters.find(name); stored != import_.parameters.end()) {
    return items_[name] = Dense(builder_.constant(stored->second));
  }
  // A legacy program makes an array by declaring it.
  return program().declaration(name).is_array ? Item(Array()) : Item();
}

Items Scope::find_all(const Names& names) {
  Items items;
  for (const std::string& name : names) items.push_back(find(name));
  return items;
}

void Scope::assign_all(const Names& names, std::span<const Item> items) {
  if (names.size() != items.size()) {
    throw invalid("there are {} for {}", plural(std::ssize(items), "value"), plural(std::ssize(names), "variable"));
  }
  for (size_t i = 0; i < names.size(); ++i) {
    if (names[i].empty()) continue;
    Item item = items[i];
    // Before 2.5 Paddle had no scalars: where it now gives one, such a file declares a vector and uses it so.
    auto* dense = std::get_if<Dense>(&item);
    if (dense != nullptr && dense->value->rank() == 0 && program().generation == Generation::kLegacy &&
        program().declaration(names[i]).shape == Ints{1}) {
      dense->value = builder_.reshape(dense->value, {1});
    }
    assign(names[i], std::move(item));
  }
}

void Scope::run(const Block& block) {
  const Origin outer = builder_.origin();
  for (const Operation& operation : block.operations) {
    const Origin origin = origin_of(operation);
    builder_.set_origin(origin);
    try {
      import_operation(operation);
    } catch (const Error& error) {
      throw error.within(describe(origin));
    }
  }
  builder_.set_origin(outer);
}

void Scope::import_operation(const Operation& operation) {
  check_inlining(++import_.operations_imported);
  const Items results = convert(operation);
  for (size_t i = 0; i < operation.outputs.size(); ++i) {
    const Slot& slot = operation.outputs[i];
    if (!is_read(slot)) continue;
    if (i >= results.size()) throw unsupported("the result {} is not supported", quote(slot.name));
    store(slot, results[i]);
  }
}

Items Scope::convert(const Operation& operation) {
  const Call call(*this, operation);
  if (operation.definition == nullptr) {
    return convert_custom(builder_, call, import_.custom_operators.at(operation.kind));
  }
  refuse_fused_forms(call);
  Items results = operation.definition->convert(builder_, call);
  if (operation.definition->lod == LodUse::kPasses) pass_lod(find(lod_source(operation)), results);
  return results;
}

void Scope::store(const Slot& slot, const Item& result) {
  // PIR keeps the several tensors of one slot in one variable, until a "split" takes them apart.
  const auto* several = std::get_if<Values>(&result);
  if (several != nullptr && program().generation == Generation::kLegacy) {
    assign_all(slot.variables, Items(several->begin(), several->end()));
  } else {
    assign_all(slot.variables, {&result, 1});
  }
}

}  // namespace stretto::paddle
