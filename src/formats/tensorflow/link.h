// Puts a library's functions where a graph calls them.
#pragma once

#include "formats/tensorflow/graph_def.h"

namespace stretto::tensorflow {

class Linker {
 public:
  explicit Linker(const Library& library) : library_(library) {}

  /// Inlines the calls that the roots need, and gives If, Case and While their bodies. Operations keep their places,
  /// and a call becomes an IdentityN of its results.
  void link(Body& body, Indices roots, int depth = 0);

 private:
  struct Function {
    Body body;
    size_t size;  ///< In operations, with those of the bodies inside.
    int depth;
  };

  Body function(std::string_view name, int depth);
  void link_operation(Body& body, size_t index, int depth);

  const Library& library_;
  std::map<std::string, Function, std::less<>> linked_;
  Budget budget_;
};

}  // namespace stretto::tensorflow
