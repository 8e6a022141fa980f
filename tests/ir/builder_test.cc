// What the builder folds as it goes, and what it leaves.
#include "ir/builder.h"

#include "errors.h"
#include "ir/verifier.h"

namespace stretto {
namespace {

class Building : public testing::Test {
 protected:
  void TearDown() override { verify(graph_); }

  static std::string sizes_in(const Value* x) { return to_string(known_sizes(x).value()); }

  Graph graph_;
  Builder b_{graph_};
  Dim n_ = Dim::symbol("N");
  Value* x_ = graph_.add_input("x", {DType::kF32, {n_, 3, 4}});
};

TEST_F(Building, ReturnsTheInputWhereNothingWouldChange) {
  for (const Value* same : {b_.reshape(x_, x_->shape()), b_.transpose(x_, {0, 1, -1}), b_.expand(x_, x_->shape()),
                            b_.slice(x_, 0, 0, n_), b_.concat({x_}, 1), b_.cast(x_, DType::kF32)}) {
    EXPECT_EQ(same, x_);
  }
  EXPECT_TRUE(graph_.nodes().empty());
}

TEST_F(Building, FoldsSmallConstantsOnly) {
  const Value* small = b_.sqrt(b_.add(b_.full(DType::kF32, {2}, 7), 2));
  EXPECT_EQ(small->constant()->to_vector<float>(), (std::vector<float>{3, 3}));

  const Value* large = b_.add(b_.full(DType::kF32, {100, 100}, 7), 2);
  EXPECT_EQ(large->constant(), nullptr);
  EXPECT_EQ(constant_value(large)->to_vector<float>(), std::vector<float>(10000, 9));
}

TEST_F(Building, FoldsShapeArithmetic) {
  Value* shape = b_.sizes(x_->shape());
  Value* rows = b_.reduce(op::ReduceFn::kProd, b_.slice(shape, 0, 0, 2), {0});
  Value* flat = b_.concat({rows, b_.gather(shape, b_.sizes({-1}), 0)}, 0);
  EXPECT_EQ(sizes_in(flat), "[3*N, 4]");
  EXPECT_EQ(sizes_in(b_.div(flat, 3)), "[N, 1]");
  EXPECT_EQ(sizes_in(b_.select(b_.equal(flat, -1), b_.scalar(flat, 1), flat)), "[3*N, 4]");
}

TEST_F(Building, TruncatesTheQuotientsOfSizes) {
  const Dim quotient = known_sizes(b_.div(b_.sizes({n_ - 5}), 2)).value()[0];
  for (int64_t n = 0; n < 10; ++n) EXPECT_EQ(quotient.evaluate({{"N", n}}), (n - 5) / 2);
}

TEST_F(Building, LeavesFaultsInConstantsToTheRun) {
  EXPECT_EQ(b_.gather(b_.sizes({1, 2}), b_.sizes({2}), 0)->constant(), nullptr);
  EXPECT_EQ(b_.div(b_.sizes({1}), 0)->constant(), nullptr);
}

TEST_F(Building, TracksWhatValuesDependOn) {
  EXPECT_EQ(b_.scalar(x_, 1)->dependence(), Dependence::kNothing);
  EXPECT_EQ(b_.add(b_.iota(n_), 1)->dependence(), Dependence::kSizes);
  EXPECT_EQ(b_.add(x_, 1)->dependence(), Dependence::kData);
}

TEST_F(Building, GivesSymbolsToSizesThatDependOnData) {
  const Shape read = b_.read_sizes(graph_.add_input("shape", {DType::kI64, {2}}), true);
  EXPECT_TRUE(read[0].symbol_name() != nullptr && read[0] != read[1]);
  EXPECT_EQ(b_.reshape(x_, read)->shape(), read);
  EXPECT_THROW(b_.assume_constant(n_, "the axis"), NeedsExample);
}

TEST_F(Building, NamesTheFaultInItsArguments) {
  EXPECT_TRUE(fails_with("axis 3 is out of range", [&] { b_.softmax(x_, 3); }));
  EXPECT_TRUE(fails_with("repeat", [&] { b_.reduce(op::ReduceFn::kSum, x_, {2, -1}); }));
  EXPECT_TRUE(fails_with("cannot squeeze axis 1", [&] { b_.squeeze(x_, {1}); }));
}

}  // namespace
}  // namespace stretto
