stretto_test(formats stretto_formats)
target_compile_definitions(formats_test PRIVATE STRETTO_OPERATORS_PAGE="${PROJECT_SOURCE_DIR}/docs/operators.md")
