#include "cost/xgboost.h"

#include <dlfcn.h>

#include <filesystem>

#include "base/error.h"
#include "base/files.h"
#include "target/affinity.h"

namespace tilesmith {
namespace {

Xgboost load() {
  const KeptAffinity affinity;
  const std::filesystem::path bundled = program_folder() / "libxgboost.so";  // as in the Python wheel
  std::error_code ignored;
  const bool is_bundled = std::filesystem::exists(bundled, ignored);
  void* const library = dlopen(is_bundled ? bundled.c_str() : TILESMITH_XGBOOST, RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) fail("cannot load XGBoost, which the search needs: {}", dlerror());
  const auto find = [&]<typename Function>(Function& function, const char* name) {
    function = reinterpret_cast<Function>(dlsym(library, name));
    if (function == nullptr) fail("{} has no {}", TILESMITH_XGBOOST, name);
  };
  Xgboost loaded{};
  find(loaded.last_error, "XGBGetLastError");
  find(loaded.create_matrix, "XGDMatrixCreateFromMat_omp");
  find(loaded.free_matrix, "XGDMatrixFree");
  find(loaded.create_booster, "XGBoosterCreate");
  find(loaded.free_booster, "XGBoosterFree");
  find(loaded.set_parameter, "XGBoosterSetParam");
  find(loaded.add_tree, "XGBoosterBoostOneIter");
  find(loaded.predict, "XGBoosterPredictFromDMatrix");
  return loaded;
}

}  // namespace

const Xgboost& xgboost() {
  static const Xgboost kLoaded = load();
  return kLoaded;
}

}  // namespace tilesmith
