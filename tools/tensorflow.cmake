# Sets tensorflow_version, _has_cuda, _lib, _include and _defines, for the TensorFlow that
# Python_EXECUTABLE has.
include_guard(DIRECTORY)

find_package(Python REQUIRED COMPONENTS Interpreter)
execute_process(
  COMMAND ${Python_EXECUTABLE} ${CMAKE_CURRENT_LIST_DIR}/find_tensorflow.py
  OUTPUT_VARIABLE tensorflow_defines
  COMMAND_ERROR_IS_FATAL ANY)
list(POP_FRONT tensorflow_defines
  tensorflow_version tensorflow_has_cuda tensorflow_lib tensorflow_include)
