// Preprocessing of numbers that stand for categories: encoding, binning and vocabularies.
#include <algorithm>
#include <array>
#include <bit>
#include <charconv>

#include "formats/keras/scope.h"
#include "formats/keras/shared.h"
#include "formats/zip.h"
#include "ir/composites/indexing.h"

namespace stretto::keras {
namespace {

using op::ReduceFn;

enum class Encoding { kIndices, kOneHot, kMultiHot, kCount, kTfIdf };

Encoding encoding_of(const Call& call) {
  using enum Encoding;
  if (call["sparse"].flag()) throw unsupported("sparse results are not supported");
  return call.choice<Encoding>("output_mode", {{"int", kIndices},
                                               {"one_hot", kOneHot},
                                               {"multi_hot", kMultiHot},
                                               {"binary", kMultiHot},
                                               {"count", kCount},
                                               {"tf_idf", kTfIdf}});
}

Value* integer_input(Builder& b, const Call& call) { return b.cast(call.tensor(call.at(0)), DType::kI64); }

/// For any encoding but kIndices. An index out of range counts for nothing.
Value* encode(Builder& b, const Call& call, Value* indices, int64_t depth, DType dtype) {
  const Encoding encoding = encoding_of(call);
  if (indices->rank() == 0) indices = b.unsqueeze(indices, {0});
  if (encoding == Encoding::kOneHot) {
    const bool is_column = indices->rank() > 1 && indices->size(-1) == 1;
    return b.cast(one_hot(b, is_column ? b.squeeze(indices, {-1}) : indices, depth, -1), dtype);
  }
  Value* hot = b.cast(one_hot(b, indices, depth, -1), dtype);
  if (Value* weights = call.optional("count_weights")) hot = b.mul(hot, b.unsqueeze(b.cast(weights, dtype), {-1}));
  return b.reduce(encoding == Encoding::kMultiHot ? ReduceFn::kMax : ReduceFn::kSum, hot, {indices->rank() > 1 ? 1 : 0},
                  false);
}

Results category_encoding(Builder& b, const Call& call) {
  return encode(b, call, integer_input(b, call), call["num_tokens"].integer(), call.dtype());
}

Results discretization(Builder& b, const Call& call) {
  Value* x = b.cast(call.tensor(call.at(0)), DType::kF32);
  Value* bounds = b.cast(call.tensor(call["bin_boundaries"]), DType::kF32);
  Value* bins = bucketize(b, x, bounds);
  if (encoding_of(call) != Encoding::kIndices) return encode(b, call, bins, bounds->size(0).value() + 1, call.dtype());
  const Item& stated = call.layer().config["dtype"];
  return b.cast(bins, call.since(kKeras3) ? DType::kI32 : stated.dtype(DType::kI64));
}

// ---- IntegerLookup ----

/// The tokens in order, after the mask token and those for unknown words.
Ints read_vocabulary(const Call& call, size_t special_count) {
  Ints tokens = call["vocabulary"].integers();
  if (call["vocabulary"].is_none()) {
    const SavedFile& file = call.scope().file();
    if (!file.is_archive()) throw invalid("an .h5 file does not hold an adapted vocabulary; save the model as .keras");
    const Blob lines = file.read_member(fmt::format("assets/{}vocabulary.txt", call.layer().path));
    for (const std::string_view line : split_words(text_of(lines), '\n')) {
      if (std::from_chars(line.data(), line.data() + line.size(), tokens.emplace_back()).ec != std::errc()) {
        throw invalid("its vocabulary holds something that is no integer");
      }
    }
  }
  // A vocabulary may list the special tokens in front, and nowhere else.
  const auto is_special = [&](int64_t token) {
    return token == call["oov_token"].integer(-1) ||
           (!call["mask_token"].is_none() && token == call["mask_token"].integer());
  };
  if (tokens.size() >= special_count &&
      std::all_of(tokens.begin(), tokens.begin() + static_cast<int64_t>(special_count), is_special)) {
    tokens.erase(tokens.begin(), tokens.begin() + static_cast<int64_t>(special_count));
  }
  if (tokens.empty()) throw invalid("its vocabulary is empty");
  return tokens;
}

Value* integer_table(Builder& b, const Ints& values) {
  return b.constant(Tensor::of(DType::kI64, {std::ssize(values)}, values));
}

/// Each element's position among the tokens, or -1, by a binary search.
Value* find_tokens(Builder& b, Value* x, const Ints& tokens) {
  Ints order = iota(0, std::ssize(tokens));
  std::ranges::sort(order, {}, [&](int64_t index) { return tokens[index]; });
  order.resize(std::bit_ceil(order.size()), order.back());
  Value* sorted = integer_table(b, permute(tokens, order));
  Value* place = b.full(DType::kI64, x->shape(), 0);
  for (int64_t step = std::ssize(order) / 2; step > 0; step /= 2) {
    Value* further = b.add(place, b.size(step));
    place = b.select(b.less_equal(b.gather(sorted, further, 0), x), further, place);
  }
  return masked(b, b.gather(integer_table(b, order), place, 0), b.equal(b.gather(sorted, place, 0), x), -1);
}

Results integer_lookup(Builder& b, const Call& call) {
  const bool gives_indices = encoding_of(call) == Encoding::kIndices;
  const int64_t first_unknown = gives_indices && !call["mask_token"].is_none() ? 1 : 0;
  const int64_t unknown_count = call["num_oov_indices"].integer();
  if (unknown_count < 0 || unknown_count > kMaxSize) throw invalid("num_oov_indices is out of range");
  const int64_t first_token = first_unknown + unknown_count;
  const Ints tokens = read_vocabulary(call, first_token);
  Value* x = integer_input(b, call);
  const auto unless_masked = [&](Value* y, int64_t key, int64_t value) {
    return call["mask_token"].is_none() ? y : b.select(b.equal(x, b.size(key)), b.size(value), y);
  };
  const int64_t mask_token = call["mask_token"].integer(0);
  if (call["invert"].flag()) {
    Value* index = b.sub(x, b.size(first_token));
    Value* inside = b.max(b.min(index, b.size(std::ssize(tokens) - 1)), 0);
    Value* found = b.select(b.equal(index, inside), b.gather(integer_table(b, tokens), inside, 0),
                            b.size(call["oov_token"].integer(-1)));
    return unless_masked(found, 0, mask_token);
  }
  if (unknown_count > 1 && call["oov_method"].text("floormod") != "floormod") throw call.unknown_choice("oov_method");
  Value* position = unless_masked(find_tokens(b, x, tokens), mask_token, 0);
  // Keras fails on an unknown token if it has no index for one. So does a run, by gathering out of range.
  Value* unknown = unknown_count > 0
                       ? b.add(b.binary(op::BinaryFn::kMod, x, b.size(unknown_count)), b.size(first_unknown))
                       : b.gather(integer_table(b, {0}), b.max(b.unary(op::UnaryFn::kNeg, position), 0), 0);
  Value* indices = b.select(b.less(position, 0), unknown, b.add(position, b.size(first_token)));
  if (gives_indices) return unless_masked(indices, mask_token, 0);

  const int64_t depth =
      call["pad_to_max_tokens"].flag() ? call["max_tokens"].integer() : first_token + std::ssize(tokens);
  const bool is_weighted = encoding_of(call) == Encoding::kTfIdf;
  Value* encoded = encode(b, call, unless_masked(indices, mask_token, depth), depth,
                          call.since(kKeras3) && !is_weighted ? DType::kI64 : DType::kF32);
  if (!is_weighted) return encoded;
  Value* frequencies = call.weight("idf_weights", {depth}, DType::kF32);
  if (frequencies == nullptr) throw invalid("the file lacks its idf_weights; save the model as .keras");
  return b.mul(encoded, frequencies);
}

constexpr auto kLayers = std::to_array<Definition>({
    {"CategoryEncoding", category_encoding,
     "inputs count_weights num_tokens|max_tokens output_mode=\"multi_hot\" sparse"},
    {"Discretization", discretization, "inputs bin_boundaries|bins num_bins epsilon output_mode sparse"},
    {"IntegerLookup", integer_lookup,
     "inputs vocabulary vocabulary_size vocabulary_dtype has_input_vocabulary max_tokens pad_to_max_tokens "
     "num_oov_indices=1 oov_token oov_method salt mask_token invert output_mode sparse idf_weights"},
});

}  // namespace

Definitions category_layers() { return kLayers; }

}  // namespace stretto::keras
