// Lets a test say what an error must read.
#pragma once

#include <gtest/gtest.h>

#include <functional>
#include <string_view>

#include "base/error.h"

namespace stretto {

inline testing::AssertionResult fails_with(std::string_view words, const std::function<void()>& action) {
  try {
    action();
  } catch (const Error& error) {
    if (std::string_view(error.what()).find(words) != std::string_view::npos) return testing::AssertionSuccess();
    return testing::AssertionFailure() << "the error reads: " << error.what();
  }
  return testing::AssertionFailure() << "there was no error";
}

}  // namespace stretto
