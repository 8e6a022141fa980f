// A TensorFlow graph or function in memory, and the basic ways to look into one and to take a part out of it.
#pragma once

#include <functional>
#include <limits>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "formats/tensorflow/tensors.h"

namespace stretto::tensorflow {

/// An AttrValue. A single value is a list of one.
struct Attribute {
  Ints integers;  ///< Also bools and the codes of types.
  std::vector<float> reals;
  std::vector<std::string> strings;  ///< Also the names of functions.
  std::vector<DeclaredShape> shapes;
  Blob tensor;
  bool is_parameter = false;  ///< The caller of a generic function would supply it.
};

using Attributes = std::map<std::string, Attribute, std::less<>>;

inline constexpr size_t kNone = std::numeric_limits<size_t>::max();

/// One output of an operation. It is absent where nothing needs the value.
struct Edge {
  size_t operation = kNone;
  size_t output = 0;

  explicit operator bool() const { return operation != kNone; }
  auto operator<=>(const Edge&) const = default;
};

using Edges = std::vector<Edge>;
using Indices = std::vector<size_t>;

struct Body;

/// The kinds of operation that exist only inside the importer.
inline constexpr std::string_view kArgument = "_Arg";
inline constexpr std::string_view kMissing = "_Missing";  ///< Stands for a name that the graph does not define.

struct Operation {
  std::string name;
  std::string kind;
  Edges inputs;
  Indices controls;  ///< The operations that must run first.
  std::shared_ptr<const Attributes> attributes;
  /// While: the condition and the step. If: the branches for false and true. Case: all its branches.
  std::vector<Body> bodies;

  /// Null if it is absent.
  const Attribute* attribute(std::string_view key) const;
  /// The attribute's first integer or string, or the fallback.
  int64_t integer(std::string_view key, int64_t fallback = 0) const;
  std::string_view text(std::string_view key, std::string_view fallback = "") const;
  /// Absent past the last.
  Edge input(size_t index) const { return index < inputs.size() ? inputs[index] : Edge(); }
};

struct Body {
  std::vector<Operation> operations;
  Indices arguments;  ///< kNone for one that is not used.
  Edges results;
  Indices controls;  ///< The operations that run for their effects.

  /// The operation that makes the value. An absent edge gives one with no kind.
  const Operation& operator[](Edge edge) const;
  size_t add(Operation operation);
  /// Which argument the value is, or kNone.
  size_t argument_of(Edge edge) const;
};

/// Bounds the work done on one model, since functions that call each other can describe a vast graph in a few bytes.
class Budget {
 public:
  void spend(size_t operations);
  /// Throws where functions, branches and loops nest so deeply that recursion could run out of stack.
  static void check_depth(int depth);

 private:
  size_t spent_ = 0;
};

/// Whether the operation only passes its inputs on, each to the output of the same number.
bool is_identity(const Operation& operation);
/// Whether the operation, or one inside it, changes a variable or a table.
bool has_effects(const Operation& operation);
bool has_effects(const Body& body);
/// Whether the kind is that of a variable or a table.
bool is_resource(std::string_view kind);

/// The same value, before any identities.
Edge source(const Body& body, Edge edge);
/// The value, if it is that of a Const.
std::optional<Literal> literal_at(const Body& body, Edge edge);
/// The same for a short list of integers.
std::optional<Ints> integers_at(const Body& body, Edge edge);

/// What a part of a graph takes from the rest.
struct Boundary {
  Edges arguments;
  Indices controls;
};

/// Copies all that leads to `results` and `controls`, each operation after those that it needs, cycles aside. The way
/// ends at the boundary's arguments, and at operations that are outside, which are added to the boundary.
Body extract(const Body& from, const Edges& results, const Indices& controls, Boundary& boundary,
             const std::function<bool(size_t)>& is_outside = {});
/// The same for a whole body.
Body sorted(const Body& body);

}  // namespace stretto::tensorflow
