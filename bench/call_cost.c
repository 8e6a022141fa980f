/* Prints the median nanoseconds of one call from C, on a model with one input and one output of float32 [4]. */
#include <stdio.h>
#include <stdlib.h>
#include <stretto/stretto.h>
#include <time.h>

enum { kRounds = 101, kCalls = 2000 };

static void check(stretto_status status) {
  if (status == STRETTO_OK) return;
  fprintf(stderr, "%s\n", stretto_last_error());
  exit(1);
}

static double nanoseconds(void) {
  struct timespec now;
  timespec_get(&now, TIME_UTC);
  return ((double)now.tv_sec * 1e9) + (double)now.tv_nsec;
}

static int compare(const void* a, const void* b) {
  return (*(const double*)a > *(const double*)b) - (*(const double*)a < *(const double*)b);
}

int main(int argc, char** argv) {
  if (argc != 2) {
    fprintf(stderr, "usage: %s MODEL\n", argv[0]);
    return 2;
  }
  const int64_t shape[] = {4};
  stretto_engine* engine = NULL;
  stretto_tensor* input = NULL;
  check(stretto_load(argv[1], NULL, &engine));
  check(stretto_tensor_create(STRETTO_FLOAT32, shape, 1, &input));

  double rounds[kRounds];
  for (int round = 0; round < kRounds; ++round) {
    const double start = nanoseconds();
    for (int call = 0; call < kCalls; ++call) {
      const stretto_tensor* inputs[] = {input};
      stretto_tensor* output = NULL;
      check(stretto_run(engine, NULL, inputs, 1, &output, 1));
      stretto_tensor_destroy(output);
    }
    rounds[round] = (nanoseconds() - start) / kCalls;
  }
  qsort(rounds, kRounds, sizeof rounds[0], compare);
  printf("%.0f\n", rounds[kRounds / 2]);
  stretto_tensor_destroy(input);
  stretto_engine_destroy(engine);
  return 0;
}
