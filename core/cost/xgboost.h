// XGBoost, which is loaded at its first use.
//
// It brings OpenMP, which under OMP_PROC_BIND, OMP_PLACES or GOMP_CPU_AFFINITY pins to one CPU the thread that loads
// it, and each thread that later calls it. Linked in the usual way, it would do so before main(), with no way to learn
// the earlier mask, and in every program that uses our library. So loading keeps the mask, and callers hold a
// KeptAffinity.
#pragma once

#include <xgboost/c_api.h>

namespace tilesmith {

struct Xgboost {
  decltype(&XGBGetLastError) last_error;
  decltype(&XGDMatrixCreateFromMat_omp) create_matrix;
  decltype(&XGDMatrixFree) free_matrix;
  decltype(&XGBoosterCreate) create_booster;
  decltype(&XGBoosterFree) free_booster;
  decltype(&XGBoosterSetParam) set_parameter;
  decltype(&XGBoosterBoostOneIter) add_tree;
  decltype(&XGBoosterPredictFromDMatrix) predict;
};

// Throws UserError if it is not installed.
const Xgboost& xgboost();

}  // namespace tilesmith
