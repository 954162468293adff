#!/usr/bin/env bash
# Installs tfops into a new venv outside the checkout, as docs/install.md says to, and uses it there.
#
#   check_install.sh folder|wheel|sdist|git [TENSORFLOW]
#
# With TENSORFLOW, such as tensorflow==2.20.*, the venv has that first, and the install must change
# nothing that was there. Without, it must bring `tensorflow`. VENV_PYTHON picks the venv's Python.
set -euo pipefail
source=$1
tensorflow=${2:-}

root=$(cd "$(dirname "$0")/.." && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
unset PYTHONPATH

# With the build directory at the same place among the sources, ccache can reuse `make build`'s work.
export TMPDIR=$work CCACHE_BASEDIR=$work SKBUILD_BUILD_DIR=build

python -m build --quiet --sdist --no-isolation --skip-dependency-check --outdir dist "$root"
if tar -tf dist/*.tar.gz | grep -E '/(\.venv|build|dist|bazel-[a-z]+|_lib|__pycache__|\..*_cache)/'; then
  echo "The sdist holds files that are not sources." >&2
  exit 1
fi

"${VENV_PYTHON:-python}" -m venv venv
PATH=$work/venv/bin:$PATH
export PIP_QUIET=1 PIP_NO_COMPILE=0 # To pip, 0 means "do not compile".

# Every other package, and each file of TensorFlow with the time at which it was written.
snapshot() {
  pip freeze --exclude tfops
  find venv/lib/*/site-packages/tensorflow -type f -not -name '*.pyc' -printf '%p %s %C@\n' | sort
}

if [ -n "$tensorflow" ]; then
  pip install "$tensorflow"
  snapshot > before
fi

case $source in
  folder) time SKBUILD_BUILD_DIR=$work/build pip install "$root" ;; # Not the checkout's own build/.
  wheel)
    time pip wheel --no-deps --wheel-dir dist dist/*.tar.gz
    pip install dist/*.whl
    ;;
  sdist) time pip install dist/*.tar.gz ;;
  git) time pip install "git+file://$root" ;;
  *)
    echo "The source must be folder, wheel, sdist or git, got '$source'." >&2
    exit 2
    ;;
esac

if [ -n "$tensorflow" ]; then
  snapshot | diff before -
else
  pip show tensorflow
fi
pip check
python "$root/tools/use_installed.py"
echo "Passed: $source, with $(python --version)," $(pip freeze | grep -E '^(tensorflow|keras)')
