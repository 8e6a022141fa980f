#include "base/child_process.h"

#include <gtest/gtest.h>

#include <csignal>
#include <string_view>

#include "base/error.h"

namespace stretto {
namespace {

using namespace std::chrono_literals;

// Only ends a hang.
constexpr auto kPatience = 300s;

/// The shell reads its script from its standard input.
ChildResult run_script(std::string_view script, const ChildLimits& limits = {kPatience, 1024}) {
  return run_child("/bin/sh", std::as_bytes(std::span(script)), limits);
}

std::string text(const Blob& blob) { return {reinterpret_cast<const char*>(blob.bytes().data()), blob.size()}; }

TEST(ChildProcess, GivesWhatItWrote) {
  const ChildResult result = run_script("echo \"home:$HOME\"; echo unseen >&2");
  EXPECT_EQ(text(result.output), "home:\n");
  EXPECT_FALSE(result.timed_out);
  EXPECT_EQ(result.signal, 0);
}

TEST(ChildProcess, ReportsASignal) { EXPECT_EQ(run_script("kill -TERM $$").signal, SIGTERM); }

TEST(ChildProcess, IsKilledIfItHangs) { EXPECT_TRUE(run_script("exec sleep 1000", {20ms, 1024}).timed_out); }

TEST(ChildProcess, CannotWritePastItsLimit) {
  const ChildResult result = run_script("exec yes", {kPatience, 1 << 16});
  EXPECT_FALSE(result.timed_out);
  EXPECT_LE(result.output.size(), 1U << 16);
}

TEST(ChildProcess, ThrowsIfThereIsNoSuchProgram) {
  EXPECT_THROW(run_child("/no/such/program", {}, {kPatience, 1}), Error);
}

}  // namespace
}  // namespace stretto
