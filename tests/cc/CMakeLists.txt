# An installed GoogleTest is for the host, so a cross build compiles its sources.
if(CMAKE_CROSSCOMPILING)
  set(GOOGLETEST_SOURCES /usr/src/googletest CACHE PATH "GoogleTest's sources, for a cross build")
  set(BUILD_GMOCK OFF CACHE BOOL "")
  add_subdirectory(${GOOGLETEST_SOURCES} googletest EXCLUDE_FROM_ALL)
  target_compile_options(gtest PRIVATE -O0)
else()
  find_package(GTest)
endif()

if(TARGET GTest::gtest_main)
  file(GLOB sources CONFIGURE_DEPENDS *_test.cc)
  add_executable(core_tests ${sources})
  target_link_libraries(core_tests PRIVATE tfops_core GTest::gtest_main)
endif()

add_executable(kernel_bench EXCLUDE_FROM_ALL kernel_bench.cc)
target_link_libraries(kernel_bench PRIVATE tfops_core)
