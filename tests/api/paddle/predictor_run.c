/* Runs a model as a program for Paddle 2 does, which leaves its config to PD_PredictorCreate. */
#include <string.h>

#include "support.h"

int main(int argc, char** argv) {
  CHECK(argc == 2);
  remove("ir_debug/000-start.dot");

  PD_Config* config = PD_ConfigCreate();
  PD_ConfigDisableGpu(config);
  PD_ConfigSetCpuMathLibraryNumThreads(config, 10);
  PD_ConfigSwitchIrDebug(config, TRUE);
  set_model(config, argv[1]);
  PD_Cstr* summary = PD_ConfigSummary(config);
  CHECK(summary->size == strlen(summary->data) + 1 && strstr(summary->data, argv[1]) != NULL);
  printf("%s", summary->data);

  PD_Predictor* predictor = PD_PredictorCreate(config);
  CHECK(predictor != NULL);
  fclose(open_fixture("ir_debug", "000-start.dot"));
  feed_image(predictor);
  CHECK(PD_PredictorRun(predictor));
  CHECK(error_of(predictor, argv[1]) <= 1e-4F);

  PD_CstrDestroy(summary);
  PD_PredictorDestroy(predictor);
  return EXIT_SUCCESS;
}
