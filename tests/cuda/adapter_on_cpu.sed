# Turns cc/tensorflow/ops/gpu_kernels.cc into CPU kernels that outrank the real ones, and that run on
# the emulator.
s/Device(tf::DEVICE_GPU)/Device(tf::DEVICE_CPU).Priority(1)/
s/Context(StreamOf(op))/Context(nullptr)/
$a #include "tests/cuda/emulator/emulator.h"
$a [[maybe_unused]] static const bool is_set = tfops::emulator::settings.memory_is_hosts = true;
