import numpy as np
import pytest
from numpy.testing import assert_allclose

import sampan as paddle
from sampan.vision import ops

T = paddle.to_tensor
# The second overlaps the first by 1/2 and the third by 1/3; the last stands alone.
BOXES = np.array([[0, 0, 6, 1], [2, 0, 8, 1], [5, 0, 11, 1], [20, 0, 22, 1]], "float32")


def test_nms():
    scores, kinds = T([0.5, 0.9, 0.7, 0.1]), T([0, 1, 1, 2])
    assert ops.nms(T(BOXES)).tolist() == [0, 2, 3]
    assert ops.nms(T(BOXES), 0.5).tolist() == [0, 1, 2, 3]
    assert ops.nms(T(BOXES), 0.4, scores).tolist() == [1, 2, 3]
    assert ops.nms(T(BOXES), 0.3, scores, kinds, [0, 1, 2], top_k=2).tolist() == [1, 0]
    assert ops.nms(T(BOXES[:0])).shape == [0]


def test_nms_of_a_long_chain_keeps_every_other_box():
    chain = BOXES[0] + np.arange(401, dtype="float32")[:, None] * [2, 0, 2, 0]
    assert ops.nms(T(chain), 0.4).tolist() == list(range(0, 401, 2))


def test_matrix_nms():
    scores = T([[[1.0] * 4, [0.8, 0.6, 0.5, 0.01]]] * 2)
    rows, counts, index = ops.matrix_nms(
        T([BOXES] * 2), scores, 0.05, 0.35, -1, -1, return_index=True
    )
    assert_allclose(rows[:2], [[1, 0.8, *BOXES[0]], [1, 0.5 * 10 / 11, *BOXES[2]]], 1e-6)
    assert counts.tolist() == [2, 2] and index.tolist() == [[0], [2], [4], [6]]


def test_proposals_are_moved_cut_and_thinned():
    scores, deltas = T([0.9, 0.8, 0.7, 0.6]).reshape([1, 1, 1, 4]), np.zeros((1, 4, 1, 4), "f")
    deltas[0, 0, 0, 3] = 0.5
    inputs = scores, T(deltas), T([[1.0, 22.5]]), T(BOXES), paddle.ones([4, 4])
    boxes, chances, counts = ops.generate_proposals(*inputs, nms_thresh=0.4, return_rois_num=True)
    assert boxes.tolist() == [[0, 0, 6, 1], [5, 0, 11, 1], [21, 0, 22.5, 1]]
    assert_allclose(chances, [[0.9], [0.7], [0.6]], 1e-6)
    assert counts.tolist() == [3]
    assert ops.generate_proposals(*inputs, min_size=9)[0].tolist() == [[0, 0, 0, 0]]


def test_boxes_are_shared_among_levels():
    boxes = T([[0.0, 0, side, side] for side in (500, 10, 230, 20)])
    levels, restore, counts = ops.distribute_fpn_proposals(boxes, 2, 5, 4, 224, rois_num=T([3, 1]))
    assert [n.tolist() for n in counts] == [[1, 1], [0, 0], [1, 0], [1, 0]]
    assert paddle.concat(levels)[restore[:, 0]].tolist() == boxes.tolist()


def test_priors_and_their_coding():
    cells, image = paddle.ones([1, 1, 1, 2]), paddle.ones([1, 3, 10, 20])
    priors, variances = ops.prior_box(cells, image, [2], [8], [4], flip=True)
    expected = [[14, 4, 16, 6], [13, 4.5, 17, 5.5], [14.5, 3, 15.5, 7], [13, 3, 17, 7]]
    assert_allclose(priors[0, 1].numpy() * [20, 10, 20, 10], expected, 1e-6)
    priors, variances = priors.reshape([-1, 4]), variances.reshape([-1, 4])
    codes = ops.box_coder(priors, variances, T(BOXES))
    assert_allclose(codes[0, 0], [27.5 / 0.1, 0, np.log(60) / 0.2, np.log(5) / 0.2], 1e-5, 1e-5)
    decoded = ops.box_coder(priors, [0.1, 0.1, 0.2, 0.2], codes, "decode_center_size")
    assert_allclose(decoded, BOXES[:, None].repeat(8, 1), atol=1e-4)


def test_yolo_box():
    x = np.zeros((1, 6, 1, 2), "float32")
    x[0, 4, 0, 0] = -9
    boxes, scores = ops.yolo_box(T(x), T([[10, 40]], "int32"), [4, 16], 1, 0.1, 8)
    assert boxes.tolist() == [[[0, 0, 0, 0], [25, 0, 35, 9]]]
    assert scores.tolist() == [[[0], [0.25]]]


def test_a_wild_box_is_cheap_and_counts_are_checked():
    x, box = paddle.ones([1, 1, 4, 4]), T([[-1e9, -1e9, 1e9, 1e9], [np.nan] * 4])
    assert ops.roi_align(x, box, T([2]), 2).max() < 1e-9
    with pytest.raises(ValueError, match="does not divide up 2 boxes"):
        ops.RoIAlign(2)(x, box, T([1])).numpy()


def test_a_deformable_layer_without_offsets_is_a_convolution():
    layer, x = ops.DeformConv2D(2, 3, 3, padding=1), paddle.randn([1, 2, 4, 5])
    expected = paddle.nn.functional.conv2d(x, layer.weight, layer.bias, padding=1)
    assert_allclose(layer(x, paddle.zeros([1, 18, 4, 5])).numpy(), expected.numpy(), atol=1e-5)


def test_a_static_program_leaves_the_number_of_boxes_open():
    paddle.enable_static()
    try:
        with paddle.static.program_guard(paddle.static.Program()):
            boxes = paddle.static.data("boxes", [4, 4])
            kept = boxes[ops.nms(boxes)]
            levels, _, _ = ops.distribute_fpn_proposals(kept, 2, 3, 3, 2)
            assert kept.shape[0] == levels[0].shape[0] == -1
            for fed, lengths in ((BOXES, [1, 2]), (BOXES[[0] * 4], [0, 1])):
                found = paddle.static.Executor().run(feed={"boxes": fed}, fetch_list=levels)
                assert [len(level) for level in found] == lengths
    finally:
        paddle.disable_static()


def test_a_traced_function_leaves_it_open_too():
    spec = [paddle.static.InputSpec([4, 4])]
    thinned = paddle.jit.to_static(lambda boxes: boxes[ops.nms(boxes)], spec, full_graph=True)
    assert [len(thinned(T(boxes))) for boxes in (BOXES, BOXES[[0] * 4])] == [3, 1]
