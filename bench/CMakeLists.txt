# The benchmark's compiled parts; the rest is Python.

add_executable(stretto_fma_peak fma_peak.cc)
target_include_directories(stretto_fma_peak PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(stretto_fma_peak PRIVATE hwy::hwy)

add_executable(stretto_call_cost call_cost.c)
target_link_libraries(stretto_call_cost PRIVATE stretto)
