#!/usr/bin/env bash
# install_test.sh BUILD_FOLDER COMPILER: installs, moves the result, and uses it with nothing from the checkout.
set -euxo pipefail

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
export XDG_DATA_HOME=$work/data XDG_CACHE_HOME=$work/cache
for component in runner cli dev; do cmake --install "$1" --prefix "$work/first" --component $component >/dev/null; done
prefix="$work/moved here"
mv "$work/first" "$prefix"
cd "$work"

if ldd "$prefix/bin/tilesmith" "$prefix/bin/tilesmith-builder" | grep -i libQt; then exit 1; fi
if ldd "$prefix/bin/tilesmith-runner" | grep -iE 'libQt|libLLVM'; then exit 1; fi
# OpenMP would pin the main thread of any program that links the library.
if ldd "$prefix/bin/tilesmith" "$prefix/lib/libtilesmith.so" | grep libgomp; then exit 1; fi
if grep -rF "$1" "$prefix/lib/cmake"; then exit 1; fi

"$prefix/bin/tilesmith" tune "$prefix/share/tilesmith/sample.onnx" --trials 2
"$prefix/bin/tilesmith" export "$prefix/share/tilesmith/sample.onnx" -o sample
test -s sample/libsample.so

cmake -S "$prefix/share/doc/tilesmith/example" -B example -G Ninja -DCMAKE_PREFIX_PATH="$prefix" -DCMAKE_CXX_COMPILER="$2"
cmake --build example
example/pairwise_distances distances >printed
grep -Fx 'D[0, 0] = 256' printed  # 64 features, each 2 apart
grep -F '"tuned"' distances/manifest.json
