// What the interpreter runs on. It decides all that constants do; a machine deals with the rest.
//
// There are two: one that surveys a model when it is opened, knowing nothing of its inputs, and one that builds a
// graph.
#pragma once

#include <functional>
#include <string_view>

#include "formats/torch/aten/dispatch.h"
#include "formats/torch/script/heap.h"
#include "formats/torch/script/objects.h"

namespace stretto::torch::script {

struct Builtin;

/// An `if` whose condition is no constant.
struct OpenBranch {
  struct Side {
    std::function<Items()> run;  ///< Gives the branch's results. It may be called any number of times.
    bool raises;                 ///< It plainly ends in an exception.
  };

  Item condition;
  Side if_true;
  Side if_false;
  /// Both sides only move values and compare numbers, so that running both does no harm.
  bool is_light;
};

/// The rest of a loop that is not to be unrolled.
struct OpenLoop {
  Item count;  ///< None for a `while`.
  Item go_on;  ///< The condition of a `while`, before the first iteration.
  Items initial;
  /// Gives the values for the next iteration and, last, the condition after this one.
  std::function<Items(const Item& index, const Items& carried)> body;
};

/// Thrown by a survey where the code needs to know what it cannot.
struct Undecided : std::exception {};

class Machine {
 public:
  /// Counts one step and one level of recursion, against limits that keep a hostile file from hanging the process.
  class Descent {
   public:
    explicit Descent(Machine& machine);
    Descent(const Descent&) = delete;
    Descent& operator=(const Descent&) = delete;
    ~Descent() { --machine_.depth_; }

   private:
    Machine& machine_;
  };

  virtual ~Machine() = default;

  Heap& heap() { return heap_; }
  void spend(size_t steps);
  /// How many operators have given tensors so far.
  int64_t work() const { return work_; }
  /// The path of the module whose code is running. The text must outlive its use.
  void set_place(std::string_view place) { place_ = place; }
  std::string_view place() const { return place_; }

  /// Calls a builtin or an operator.
  Item invoke(std::string_view name, Arguments arguments);
  Item call(std::string_view name, Items arguments) { return invoke(name, {std::move(arguments)}); }
  /// Calls the builtin directly.
  virtual Item run(const Builtin& builtin, const Items& arguments);
  /// Calls an operator that is no builtin.
  virtual Item apply(std::string_view name, Arguments& arguments) = 0;

  /// A bool, int or float whose value is needed now. `what` names it in errors.
  virtual Item settle(const Item& number, std::string_view what) = 0;
  int64_t integer(const Item& number, std::string_view what);
  bool truth(const Item& number, std::string_view what) { return integer(number, what) != 0; }

  /// A tensor of the archive. `path` says where it lies.
  virtual Item weight(const Pickled& tensor, const std::string& path) = 0;
  /// The results of the whole branch, or else which side the caller is to run.
  virtual std::variant<Items, bool> branch(const OpenBranch& open) = 0;
  /// The values after the loop. Nothing, and no effect, where the caller must run an iteration itself.
  virtual std::optional<Items> loop(const OpenLoop& open) = 0;

 protected:
  void count_work();

 private:
  Heap heap_;
  std::string_view place_;
  size_t steps_ = 0;
  int64_t work_ = 0;
  int depth_ = 0;
};

/// Whether it is a bool, an int or a float of known value.
bool is_constant_number(const Item& item);
/// Whether two items are sure to be the same, without a look inside containers.
bool identical(const Item& a, const Item& b);
/// The argument that an operator overwrites, if any: the first of `add_`, or `out`.
const Item* written_argument(std::string_view name, const Arguments& arguments);

}  // namespace stretto::torch::script
