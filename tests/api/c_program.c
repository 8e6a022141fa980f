/* Uses the C interface from strict C99, and checks the promises that its header makes. */
#include <stdio.h>
#include <stdlib.h>
#include <stretto/stretto.h>
#include <string.h>

#define CHECK(condition) check(condition, #condition, __LINE__)
#define CHECK_OK(call) CHECK((call) == STRETTO_OK)

static void check(int holds, const char* condition, int line) {
  if (holds) return;
  fprintf(stderr, "line %d: %s does not hold; the last error is: %s\n", line, condition, stretto_last_error());
  exit(EXIT_FAILURE);
}

static int last_error_has(const char* text) { return strstr(stretto_last_error(), text) != NULL; }

static void describes_a_model(const stretto_engine* engine) {
  const stretto_port* port = stretto_engine_input(engine, 0);
  char* summary = NULL;
  CHECK(stretto_engine_input_count(engine) == 2 && stretto_engine_output_count(engine) == 2);
  CHECK(strcmp(stretto_port_name(port), "a") == 0);
  CHECK(strcmp(stretto_dtype_name(stretto_port_dtype(port)), "float32") == 0);
  CHECK(stretto_port_rank(port) == 2);
  CHECK(stretto_port_size(port, 0) == -1 && strcmp(stretto_port_size_name(port, 0), "n") == 0);
  CHECK(stretto_port_size(port, 1) == 2 && stretto_port_size_name(port, 1) == NULL);
  CHECK(stretto_engine_input(engine, 2) == NULL);
  CHECK_OK(stretto_engine_summary(engine, STRETTO_REPORT_TEXT, &summary));
  CHECK(strstr(summary, "difference") != NULL);
  stretto_text_destroy(summary);
}

static void runs_a_model(stretto_engine* engine) {
  const int64_t shape[] = {1, 2};
  const char* names[] = {"b", "a"};
  const char* wrong_names[] = {"b", "c"};
  float a[] = {5, 7};
  float b[] = {1, 2};
  float difference[2] = {0};
  stretto_tensor* given[2];
  stretto_tensor* outputs[2] = {NULL, NULL};
  CHECK_OK(stretto_tensor_wrap(STRETTO_FLOAT32, shape, 2, b, &given[0]));
  CHECK_OK(stretto_tensor_wrap(STRETTO_FLOAT32, shape, 2, a, &given[1]));
  CHECK_OK(stretto_tensor_wrap(STRETTO_FLOAT32, shape, 2, difference, &outputs[1]));
  const stretto_tensor* inputs[] = {given[0], given[1]};

  CHECK(stretto_run(engine, wrong_names, inputs, 2, outputs, 2) == STRETTO_BAD_INPUT && last_error_has("\"c\""));
  CHECK(stretto_run(engine, names, inputs, 2, outputs, 1) != STRETTO_OK);
  CHECK(outputs[0] == NULL);

  CHECK_OK(stretto_run(engine, names, inputs, 2, outputs, 2));
  const float* sum = stretto_tensor_data(outputs[0]);
  CHECK(stretto_tensor_element_count(outputs[0]) == 2 && sum[0] == 6 && sum[1] == 9);
  CHECK(difference[0] == 4 && difference[1] == 5);
  for (int i = 0; i < 2; ++i) {
    stretto_tensor_destroy(given[i]);
    stretto_tensor_destroy(outputs[i]);
  }
}

static void survives_null_arguments(void) {
  stretto_engine* engine = NULL;
  CHECK(stretto_load(NULL, NULL, &engine) == STRETTO_INVALID_ARGUMENT);
  CHECK(stretto_load("sum_and_difference.onnx", NULL, NULL) == STRETTO_INVALID_ARGUMENT);
  CHECK(stretto_load("absent.onnx", NULL, &engine) == STRETTO_INVALID_MODEL && last_error_has("absent.onnx"));
  CHECK(stretto_engine_clone(NULL, &engine) == STRETTO_INVALID_ARGUMENT);
  CHECK(engine == NULL);
  CHECK(stretto_run(NULL, NULL, NULL, 0, NULL, 0) == STRETTO_INVALID_ARGUMENT);
  CHECK(stretto_options_set_backend(NULL, "cpu") == STRETTO_INVALID_ARGUMENT);
  CHECK(stretto_engine_input_count(NULL) == 0 && stretto_port_name(NULL) == NULL && stretto_tensor_data(NULL) == NULL);
  CHECK(stretto_backend_name(stretto_backend_count()) == NULL);
  stretto_engine_destroy(NULL);
  stretto_options_destroy(NULL);
  stretto_tensor_destroy(NULL);
  stretto_text_destroy(NULL);
}

static stretto_status repeat_shape(stretto_call* call, void* user_data) {
  const int64_t size = 2 * stretto_tensor_shape(stretto_call_input(call, 0))[0];
  (void)user_data;
  CHECK(stretto_tensor_data(stretto_call_input(call, 0)) == NULL);
  return stretto_call_declare_output(call, 0, STRETTO_FLOAT32, &size, 1);
}

static stretto_status repeat_kernel(stretto_call* call, void* user_data) {
  const size_t count = stretto_tensor_element_count(stretto_call_input(call, 0));
  const float* from = stretto_tensor_data(stretto_call_input(call, 0));
  float* to = stretto_tensor_data(stretto_call_output(call, 0));
  (void)user_data;
  if (from[0] < 0) {
    stretto_call_set_error(call, "below zero");
    return STRETTO_BAD_INPUT;
  }
  for (size_t i = 0; i < 2 * count; ++i) to[i] = from[i % count];
  return STRETTO_OK;
}

static void count_release(void* releases) { ++*(int*)releases; }

static void runs_a_custom_operator(void) {
  const int64_t size = 1;
  int releases = 0;
  float x = 3;
  stretto_options* options = NULL;
  stretto_engine* engine = NULL;
  stretto_tensor* given = NULL;
  stretto_tensor* output = NULL;
  CHECK_OK(stretto_options_create(&options));
  CHECK_OK(
      stretto_options_add_operator(options, "test::Repeat", repeat_shape, repeat_kernel, &releases, count_release));
  CHECK_OK(stretto_load("custom.onnx", options, &engine));
  stretto_options_destroy(options);
  CHECK_OK(stretto_tensor_wrap(STRETTO_FLOAT32, &size, 1, &x, &given));
  const stretto_tensor* input = given;

  CHECK_OK(stretto_run(engine, NULL, &input, 1, &output, 1));
  CHECK(stretto_tensor_shape(output)[0] == 2 && ((const float*)stretto_tensor_data(output))[1] == 6);
  x = -1;
  CHECK(stretto_run(engine, NULL, &input, 1, &output, 1) == STRETTO_BAD_INPUT && last_error_has("below zero"));

  stretto_tensor_destroy(given);
  stretto_tensor_destroy(output);
  CHECK(releases == 0);
  stretto_engine_destroy(engine);
  CHECK(releases == 1);
  CHECK(stretto_options_add_operator(NULL, "test::Repeat", NULL, NULL, &releases, count_release) != STRETTO_OK);
  CHECK(releases == 2);
}

int main(void) {
  stretto_engine* engine = NULL;
  CHECK_OK(stretto_load("sum_and_difference.onnx", NULL, &engine));
  describes_a_model(engine);
  runs_a_model(engine);
  stretto_engine_destroy(engine);
  survives_null_arguments();
  runs_a_custom_operator();
  return EXIT_SUCCESS;
}
