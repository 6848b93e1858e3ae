from numpy.testing import assert_allclose

import sampan as paddle

BOXES = [[[0, 0, 1, 1.0], [0, 0, 1, 0.9], [2, 2, 3, 3]]] * 2
SCORES = [[[0.9, 0.8, 0.7], [0.2, 0.95, 0.1]], [[0, 0, 0], [0.5, 0.6, 0.7]]]


def test_multiclass_nms_keeps_the_best_of_each_class():
    boxes, scores = paddle.to_tensor(BOXES), paddle.to_tensor(SCORES)
    rows, places, counts = paddle._C_ops.multiclass_nms3(
        boxes, scores, None, 0.15, 10, 3, 0.5, True, 1.0, -1
    )
    assert_allclose(rows[:, :2].T.numpy(), [[0, 0, 1, 1, 1], [0.9, 0.7, 0.95, 0.7, 0.6]], 1e-6)
    assert places.flatten().tolist() == [0, 2, 1, 5, 4] and counts.tolist() == [3, 2]
    attributes = "score_threshold", 1.5, "nms_top_k", 10, "keep_top_k", 3
    rows, _, counts = paddle._legacy_C_ops.multiclass_nms3(boxes, scores, None, *attributes)
    assert rows.shape == [0, 6] and counts.tolist() == [0, 0]


def test_multiclass_nms_with_a_box_for_each_class():
    boxes, scores = paddle.to_tensor(BOXES).transpose([1, 0, 2]), paddle.to_tensor(SCORES[0]).T
    sizes = paddle.to_tensor([1, 2], "int32")
    _, places, counts = paddle._C_ops.multiclass_nms3(
        boxes, scores, sizes, 0.15, 10, 3, 0.5, True, 1.0, -1
    )
    assert places.flatten().tolist() == [0, 1, 2, 4, 3] and counts.tolist() == [2, 3]


def test_attributes_by_name():
    old = paddle._legacy_C_ops
    values, order = old.argsort(paddle.to_tensor([1, 3, 2]), "axis", 0, "descending", True)
    assert values.tolist() == [3, 2, 1] and order.tolist() == [1, 2, 0]
    attributes = "anchor_sizes", [32, 64], "aspect_ratios", [0.5, 1], "stride", [16, 8]
    anchors, _ = old.anchor_generator(paddle.ones([1, 1, 1, 2]), *attributes, "variances", [1] * 4)
    assert anchors[0, 1].tolist() == [
        [8, -12, 39, 19],
        [-8, -28, 55, 35],
        [13, -18, 34, 25],
        [2, -40, 45, 47],
    ]


def test_both_spellings_reach_the_public_functions():
    new, old, ops = paddle._C_ops, paddle._legacy_C_ops, paddle.vision.ops
    boxes, variance = paddle.to_tensor(BOXES[0]), [0.1, 0.1, 0.2, 0.2]
    coded = ops.box_coder(boxes, variance, boxes + 1).tolist()
    assert (
        new.box_coder(boxes, None, boxes + 1, "encode_center_size", True, 0, variance).tolist()
        == coded
    )
    assert old.box_coder(boxes, None, boxes + 1, "variance", variance).tolist() == coded
    maps = paddle.ones([1, 1, 2, 3]), paddle.ones([1, 1, 20, 30])
    priors = ops.prior_box(*maps, [4.0], steps=[3.0, 5.0])[0].tolist()
    assert (
        new.prior_box(*maps, [4.0], [], [1.0], variance, False, False, 3.0, 5.0)[0].tolist()
        == priors
    )
    attributes = "min_sizes", [4.0], "clip", False, "step_w", 3.0, "step_h", 5.0
    assert old.prior_box(*maps, *attributes)[0].tolist() == priors
