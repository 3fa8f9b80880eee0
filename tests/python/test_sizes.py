"""Open sizes need no options."""

import numpy as np
import onnx
import pytest
import tilesmith
from models import WEIGHTS, assert_close, dense, dense_answer, floats, parsed

pytestmark = pytest.mark.filterwarnings("error::tilesmith.FixedSizesWarning")


def opened(model):
    return tilesmith.InferenceSession(model.SerializeToString())


def test_one_export_serves_nearby_sizes_and_a_wider_one_serves_all(commands):
    session = opened(dense())
    for rows, exports in [(2, 1), (1, 1), (16, 1), (100, 2), (3, 2), (200, 2), (0, 3), (150, 3)]:
        assert_close(session.run(None, {"x": floats(rows, 8)}), dense_answer(floats(rows, 8)))
        assert commands.count("export") == exports, rows
    commands.clear()
    assert_close(opened(dense()).run(None, {"x": floats(77, 8)}), dense_answer(floats(77, 8)))
    assert commands == []


@pytest.mark.parametrize("declared", ["[?, ?]", "[n, n]", "[]"], ids=["unnamed", "one name", "no rank"])
def test_sizes_vary_whatever_their_names(commands, declared):
    session = opened(parsed(f"flip (float{declared} x) => (float[] y) {{ y = Transpose(x) }}"))
    for shape in [(3, 3), (2, 9)]:
        assert_close(session.run(None, {"x": floats(*shape)}), [floats(*shape).T])
    assert commands.count("export") == 1


def test_inputs_that_share_a_name_need_not_share_its_value(commands):
    session = opened(parsed("join (float[n] a, float[n] b) => (float[?] y) { y = Concat<axis = 0>(a, b) }"))
    for first, second in [(2, 2), (2, 3), (5, 4), (6, 6)]:
        a, b = floats(first), floats(second)
        assert_close(session.run(None, {"a": a, "b": b}), [np.concatenate([a, b])])
    assert commands.count("export") == 2


def test_shapes_that_the_model_does_not_take_are_named_and_compile_nothing(commands):
    session = opened(parsed("add (float[n] a, float[n] b) => (float[n] y) { y = Add(a, b) }"))
    assert_close(session.run(None, {"a": floats(3), "b": floats(3)}), [2 * floats(3)])
    for length in (4, 4000):
        with pytest.raises(tilesmith.InvalidArgument, match=rf"Add.*'a' is \[3\], 'b' is \[{length}\]"):
            session.run(None, {"a": floats(3), "b": floats(length)})
    assert commands.count("export") == 1


def test_a_model_that_takes_no_range_is_compiled_for_each_shape(commands):
    graph = """grid (float[n] x) => (float[?] y) {
        n = Shape(x) real = Cast<to = 1>(n) root = Sqrt(real) y = Resize(x, "", root) }"""
    session = opened(parsed(graph))
    for length, count in [(9, 3), (16, 4), (25, 5)]:
        with pytest.warns(tilesmith.FixedSizesWarning, match="Resize"):
            assert_close(session.run(None, {"x": floats(length)}), [np.repeat(floats(length), count)])
    commands.clear()
    for again in (session, opened(parsed(graph))):
        assert_close(again.run(None, {"x": floats(9)}), [np.repeat(floats(9), 3)])
    assert commands == []


def test_an_input_that_decides_a_setting_is_compiled_in_for_each_value(commands):
    session = opened(parsed("total (float[2, 3, 4] x, int64[1] axes) => (float[?, ?, ?] y) { y = ReduceSum(x, axes) }"))
    x = floats(2, 3, 4)
    for axis in [0, 1, 0]:
        assert_close(session.run(None, {"x": x, "axes": np.array([axis])}), [x.sum(axis, keepdims=True)])
    assert commands.count("export") == 2
    with pytest.warns(tilesmith.FixedSizesWarning, match=r"each new value of \['axes'\]"):
        assert_close(session.run(None, {"x": x, "axes": np.array([2])}), [x.sum(2, keepdims=True)])


def test_one_export_serves_each_size_that_data_decides_up_to_the_bound(commands):
    model = parsed("repeat (float[3] x, int64[1] times) => (float[?] y) { y = Tile(x, times) }")
    session = tilesmith.InferenceSession(model.SerializeToString(), bound=5)
    with pytest.raises(tilesmith.Error, match="Tile.*bound of 5"):
        session.run(None, {"x": floats(3), "times": np.array([6])})
    for times in [2, 0, 5]:
        assert_close(session.run(None, {"x": floats(3), "times": np.array([times])}), [np.tile(floats(3), times)])
    assert commands.count("export") == 1


def test_outputs_are_described_even_if_the_file_leaves_that_out():
    model = dense(rows=2)
    model.graph.output[0].ClearField("type")
    assert [(each.type, each.shape) for each in opened(model).get_outputs()] == [("tensor(float)", [2, 4])] * 2


def test_data_is_never_compiled_in():
    graph = """fold (float[12] x, int64[100] many) => (float[?] y) { to = ReduceMax(many) y = Unsqueeze(x, to) }"""
    with pytest.raises(tilesmith.Unsupported, match=r"depends on the data in \['many'\]"):
        opened(parsed(graph))


def test_a_call_may_override_an_initializer():
    model = dense(rows=2)
    model.graph.input.append(onnx.helper.make_tensor_value_info("w", onnx.TensorProto.FLOAT, [8, 4]))
    session, x = opened(model), floats(2, 8)
    assert [each.name for each in session.get_inputs() + session.get_overridable_initializers()] == ["x", "w"]
    assert_close(session.run(None, {"x": x, "w": -WEIGHTS}), dense_answer(x, -WEIGHTS))
    assert_close(session.run(None, {"x": x}), dense_answer(x))
