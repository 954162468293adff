"""What the root BUILD file is written in."""

COPTS = [
    "-std=c++17",
    "-Werror=switch",
    "-ffp-contract=off",
    "-fvisibility=hidden",
    "-fvisibility-inlines-hidden",
]

def simd_library(name, srcs, flags = ""):
    """Compiles the vector kernels for one instruction set, optimized in every mode: see cc/simd/isa.h."""
    native.cc_library(
        name = name,
        srcs = srcs,
        copts = COPTS + ["-O2"] + [flag for flag in flags.split(" ") if flag],
        local_defines = ["TFOPS_ISA_" + name.upper()],
        tags = ["manual"],
        deps = [":headers"],
        alwayslink = True,
    )

def whole_library(name, srcs, deps):
    """Compiles sources as one, since most of each one's time would go to TensorFlow's headers."""
    native.genrule(
        name = name + "_unit",
        outs = [name + "_unit.cc"],
        cmd = "printf '#include \"%s\"\\n' {} > $@".format(" ".join(srcs)),
    )
    native.cc_library(
        name = name,
        srcs = [name + "_unit.cc"],
        textual_hdrs = srcs,
        copts = COPTS,
        deps = deps,
        alwayslink = True,
    )

def _python_package(ctx):
    places = {file: file.short_path for file in ctx.files.srcs}
    places.update({file: "tfops/_lib/" + file.basename for file in ctx.files.library})
    links = []
    for file, place in places.items():
        links.append(ctx.actions.declare_file(ctx.label.name + "/" + place))
        ctx.actions.symlink(output = links[-1], target_file = file)
    return DefaultInfo(files = depset(links))

python_package = rule(
    doc = "Lays out the Python sources with the library where they look for it.",
    implementation = _python_package,
    attrs = {
        "srcs": attr.label_list(allow_files = True),
        "library": attr.label_list(allow_files = True),
    },
)
