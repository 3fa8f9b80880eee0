"""The extension against a library that follows the C interface, for what no small model shows."""

import os
import subprocess

import numpy as np
import pytest
from tilesmith import _native

# It returns its positive inputs, so data decides the output's size. With none, it gives a status past those of sizes.
POSITIVES = """
#include <stdint.h>
int mock_create(const char* weights, int threads, void** model) { return 0; }
int mock_share(const void* model, int threads, void** other) { return 0; }
void mock_destroy(void* model) {}
const char* mock_status_text(int status) { return "a status"; }
const char* mock_bad_sizes(const void* model) { return "its reason"; }
const char* mock_bad_index(const void* model, int64_t* index) { return 0; }
int mock_output_shapes(const void* model, int64_t** given, int64_t** found) { return found[0][0] = given[0][0], 0; }
int mock_run_shaped(void* model, float** inputs, int64_t** given, float** outputs, int64_t** found) {
  found[0][0] = 0;
  for (int64_t i = 0; i < given[0][0]; ++i) {
    if (inputs[0][i] > 0) outputs[0][found[0][0]++] = inputs[0][i];
  }
  return found[0][0] > 0 ? 0 : 12;
}
"""


def test_an_output_has_the_shape_that_the_run_reports():
    subprocess.run(["cc", "-shared", "-fPIC", "-xc", "-", "-o", "mock.so"], input=POSITIVES, text=True, check=True)
    ports = (("x", np.dtype("float32"), 1),)
    library = _native.Library(os.path.abspath(b"mock.so"), "mock", b"", False, 1, 1, ports, ports, np.empty)
    for values, positives in [([1, -2, 3], [1, 3]), ([4, 5], [4, 5])]:
        assert library.run({"x": np.float32(values)})[0].tolist() == positives
    with pytest.raises(_native.StatusError, match="a status: its reason"):
        library.run({"x": np.float32([-1])})
