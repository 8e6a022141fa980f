// A library's functions, typed by NVIDIA's headers but looked up at run time, and checked whenever they are called.
#pragma once

#include <string_view>

#include "backends/gpu/cuda/library_search.h"
#include "base/error.h"

namespace stretto::gpu::cuda {

/// The base of a struct of STRETTO_ENTRY members.
class Api {
 public:
  explicit Api(const LibraryName& name) : name_(name), library_(find_library(name)) {}
  virtual ~Api() = default;
  Api(const Api&) = delete;
  Api& operator=(const Api&) = delete;

  /// For a status other than success, which is 0 in every library.
  virtual Error failure(int status, std::string_view function) const = 0;

  template <typename Function>
  Function* require(const char* symbol) const {
    if (Function* function = library_.find<Function>(symbol)) return function;
    throw unsuitable(fmt::format("is too old to have {}", symbol));
  }

  /// "cuDNN is too old ...; install ...".
  Error unsuitable(std::string_view why) const { return unsupported("{} {}; {}", name_.title, why, name_.advice); }

 private:
  LibraryName name_;
  DynamicLibrary library_;
};

template <typename Function>
class Entry;

template <typename Result, typename... Parameters>
class Entry<Result(Parameters...)> {
 public:
  Entry(const Api& api, const char* symbol)
      : api_(api), symbol_(symbol), function_(api.require<Result(Parameters...)>(symbol)) {}

  /// Throws unless it succeeds.
  void operator()(Parameters... arguments) const { check(function_(arguments...)); }

  /// For a caller that looks at the result itself, and for releases, which have no one to report to.
  Result unchecked(Parameters... arguments) const { return function_(arguments...); }

  void check(int status) const {
    if (status != 0) throw api_.failure(status, symbol_);
  }

 private:
  const Api& api_;
  const char* symbol_;
  Result (*function_)(Parameters...);
};

}  // namespace stretto::gpu::cuda

#define STRETTO_SYMBOL_NAME(function) #function

/// The name is expanded first, as the headers define many as a later version's: cuMemAlloc is cuMemAlloc_v2.
#define STRETTO_ENTRY(member, function) \
  const Entry<decltype(function)> member { *this, STRETTO_SYMBOL_NAME(function) }
