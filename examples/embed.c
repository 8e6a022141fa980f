/* Draws a square, and has the demo's model classify it.
 *
 *   cc embed.c $(pkg-config --cflags --libs stretto) -o embed && ./embed demo/shapes.onnx
 */
#include <stdio.h>
#include <stretto/stretto.h>

enum { kSide = 32, kClasses = 7 };

static const char* const kLabels[kClasses] = {"circle", "triangle", "square", "star", "cross", "heart", "crescent"};

int main(int argc, char** argv) {
  if (argc != 2) {
    fputs("usage: embed MODEL\n", stderr);
    return 2;
  }
  static float pixels[3][kSide][kSide];
  for (int y = 8; y < 24; ++y) {
    for (int x = 8; x < 24; ++x) pixels[0][y][x] = pixels[1][y][x] = pixels[2][y][x] = 1;
  }
  float scores[kClasses] = {0};

  /* Both tensors borrow this program's memory, so nothing is copied. */
  stretto_engine* engine = NULL;
  stretto_tensor* image = NULL;
  stretto_tensor* logits = NULL;
  const int failed = stretto_load(argv[1], NULL, &engine) ||
                     stretto_tensor_wrap(STRETTO_FLOAT32, (int64_t[]){1, 3, kSide, kSide}, 4, pixels, &image) ||
                     stretto_tensor_wrap(STRETTO_FLOAT32, (int64_t[]){1, kClasses}, 2, scores, &logits) ||
                     stretto_run(engine, NULL, (const stretto_tensor*[]){image}, 1, &logits, 1);
  if (failed) {
    fprintf(stderr, "%s\n", stretto_last_error());
  } else {
    int best = 0;
    for (int i = 1; i < kClasses; ++i) best = scores[i] > scores[best] ? i : best;
    puts(kLabels[best]);
  }

  stretto_tensor_destroy(logits);
  stretto_tensor_destroy(image);
  stretto_engine_destroy(engine);
  return failed;
}
