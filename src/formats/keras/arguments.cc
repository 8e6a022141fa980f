#include "formats/keras/arguments.h"

namespace stretto::keras {
namespace {

/// [layer, call, output], which Keras 2 follows with the keyword arguments of the call that takes it.
bool is_reference(const Item& item) {
  const auto* list = item.as<Item::List>();
  return list != nullptr && (list->size() == 3 || list->size() == 4) && (*list)[0].as<std::string>() != nullptr &&
         (*list)[1].as<int64_t>() != nullptr;
}

Item to_reference(const Item& item) {
  if (!is_reference(item)) throw invalid("a tensor does not say which layer makes it");
  const Item::List& list = item.list();
  if (list[0] == "_CONSTANT_VALUE") return read_constants(list[2]);
  const Reference reference{list[0].text(), list[1].integer(), list[2].integer()};
  if (reference.call < 0 || reference.output < 0) throw invalid("a tensor has a negative number");
  return Item(reference);
}

}  // namespace

Item read_references(const Item& nest) {
  return nest.mapped(
      [](const Item& item) { return is_reference(item) ? std::optional(to_reference(item)) : std::nullopt; });
}

Item read_constants(const Item& nest) {
  return nest.mapped([](const Item& item) -> std::optional<Item> {
    const Item& kind = item["class_name"];
    const Item& config = item["config"];
    if (item["type"] == "ndarray") return item["value"];  // So Keras 2.2.0 wrote the bound of a ReLU.
    if (kind == "__keras_tensor__") return to_reference(config["keras_history"]);
    if (kind == "__numpy__" || kind == "__tensor__") {
      // Strings stay a list, for whoever needs them to refuse.
      const std::vector<const Item*> leaves = config["value"].leaves();
      if (!leaves.empty() && !leaves[0]->is_number()) return config["value"];
      return Item(config["value"].tensor(config["dtype"].dtype()));
    }
    return std::nullopt;
  });
}

Arguments read_arguments(const Item& node) {
  if (!node["args"].is_none()) return {read_constants(node["args"]), read_constants(node["kwargs"])};
  // Keras 2 lists the first argument alone, and repeats all the others beside each of its tensors.
  Item keywords;
  const Item first = node.mapped([&](const Item& item) -> std::optional<Item> {
    if (!is_reference(item)) return std::nullopt;
    if (item.list().size() == 4) keywords = item.list()[3];
    return to_reference(item);
  });
  return {Item(Item::List{first}), read_constants(read_references(keywords))};
}

}  // namespace stretto::keras
