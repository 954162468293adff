# The op library for the CPU, built against the TensorFlow that python3 imports: see docs/install.md.
load("//tools/bazel:rules.bzl", "COPTS", "python_package", "simd_library", "whole_library")

package(default_visibility = ["//visibility:private"])

licenses(["notice"])

ADAPTERS = [
    "cc/capi/**",
    "cc/cuda/**",
    "cc/tensorflow/**",
]

cc_library(
    name = "headers",
    hdrs = glob(["cc/**/*.h"]),
)

SIMD_SOURCES = glob(["cc/**/*_simd.cc"])

simd_library("generic", SIMD_SOURCES)

simd_library("neon", SIMD_SOURCES)

simd_library("avx2", SIMD_SOURCES, "-mavx2 -mfma -mf16c -mtune=haswell")

simd_library("avx512", SIMD_SOURCES, "-mavx512f -mavx512bw -mavx512dq -mavx512vl -mfma -mf16c")

config_setting(
    name = "x86_64",
    values = {"cpu": "k8"},
)

cc_library(
    name = "core",
    srcs = glob(
        ["cc/**/*.cc"],
        exclude = ADAPTERS + SIMD_SOURCES,
    ),
    copts = COPTS,
    linkopts = ["-pthread"],
    visibility = ["//visibility:public"],
    deps = [
        ":generic",
        ":headers",
    ] + select({
        ":x86_64": [
            ":avx2",
            ":avx512",
        ],
        "//conditions:default": [":neon"],
    }),
    alwayslink = True,
)

WHOLE_FOLDERS = [
    "graph",
    "ops",
    "swapped",
]

[whole_library(
    name = folder,
    srcs = glob(
        ["cc/tensorflow/%s/*.cc" % folder],
        exclude = ["cc/tensorflow/ops/gpu_kernels.cc"],
    ),
    deps = [
        ":core",
        "@tensorflow",
    ],
) for folder in WHOLE_FOLDERS]

cc_binary(
    name = "libtfops.so",
    srcs = glob([
        "cc/capi/*.cc",
        "cc/tensorflow/xla/*.cc",
    ]),
    copts = COPTS,
    linkshared = True,
    visibility = ["//visibility:public"],
    deps = WHOLE_FOLDERS + [
        ":core",
        "@tensorflow",
    ],
)

# A folder from which Python can import tfops.
python_package(
    name = "package",
    srcs = glob(
        ["tfops/**"],
        exclude = [
            "**/__pycache__/**",
            "tfops/_lib/**",
        ],
    ),
    library = [
        ":libtfops.so",
        "@tensorflow//:tensorflow_version.txt",
    ],
    visibility = ["//visibility:public"],
)
