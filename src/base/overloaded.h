// Joins lambdas into one overload set, for std::visit.
#pragma once

namespace stretto {

template <typename... Functions>
struct Overloaded : Functions... {
  using Functions::operator()...;
};

template <typename... Functions>
Overloaded(Functions...) -> Overloaded<Functions...>;

}  // namespace stretto
