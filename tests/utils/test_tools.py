import collections

import pytest

import sampan as paddle
from sampan.utils import unique_name


def test_unique_names_count_for_each_key_and_guard():
    with unique_name.guard():
        names = [unique_name.generate(key) for key in "aab"]
        with unique_name.guard("inner_"):
            names.append(unique_name.generate("a"))
        names.append(unique_name.generate("a"))
    assert names == ["a_0", "a_1", "b_0", "inner_a_0", "a_2"]


def test_try_import():
    assert paddle.utils.try_import("collections") is collections
    with pytest.raises(ImportError, match="pip install absent_package"):
        paddle.utils.try_import("absent_package.part")


def test_nests():
    pair = collections.namedtuple("pair", "x y")
    nest = {"b": [1, pair(2, 3)], "a": 4}
    assert paddle.utils.flatten(nest) == [4, 1, 2, 3]
    doubled = paddle.utils.map_structure(lambda x, y: x + y, nest, nest)
    assert (doubled, doubled["b"][1].y) == ({"b": [2, (4, 6)], "a": 8}, 6)


def test_deprecated():
    with pytest.warns(DeprecationWarning, match="since 2.0; use new"):
        assert paddle.utils.deprecated("new", "2.0", level=1)(abs)(-1) == 1


def test_nests_are_compared_by_structure():
    same = paddle.utils.assert_same_structure
    same([1, {"a": (2, 3)}], ["x", {"a": (None, 0)}])
    same([1, (2,)], [1, [2]], check_types=False)
    with pytest.raises(TypeError, match="tuple"):
        same([1, (2,)], [1, [2]])
    for other in ([1, 2], [{"b": 1}], [{"a": [1]}]):
        with pytest.raises(ValueError, match="differ"):
            same([{"a": 1}], other)
    assert paddle.utils.convert_to_list(3, 2, "stride") == [3, 3]
    with pytest.raises(ValueError, match="stride"):
        paddle.utils.convert_to_list([1, "a"], 2, "stride")
