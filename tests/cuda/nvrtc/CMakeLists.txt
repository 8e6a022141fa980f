# A program of its own, in which no stand-in hides the machine's real libraries or their absence.
stretto_test(nvrtc stretto_cuda)
set_tests_properties(nvrtc PROPERTIES TIMEOUT 3600 FIXTURES_REQUIRED kernel_sources
                     ENVIRONMENT STRETTO_TEST_KERNEL_SOURCES=${PROJECT_BINARY_DIR}/tests/kernel-sources)
