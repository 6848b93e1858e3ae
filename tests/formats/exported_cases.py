"""Small functions that between them use the operators of a model file.

They are written against `paddle`, which `cases` takes as an argument, so that the same ones can be
exported by one framework and run by the other (see `against_paddle.py`).
"""

import inspect
import math

import numpy as np


def inputs(batch):
    """Images, rows of features, and positions below 4, by the parameter names that take them."""
    rng = np.random.default_rng(batch)
    return {
        "x": rng.standard_normal((batch, 4, 6, 8), "float32"),
        "r": rng.standard_normal((batch, 5, 8), "float32"),
        "i": rng.integers(0, 4, (batch, 5)),
    }


def cases(paddle):
    """Each function by its name."""
    F, flow = paddle.nn.functional, paddle.static.nn

    def w(*shape):
        return paddle.to_tensor(np.cos(np.arange(np.prod(shape)), dtype="float32").reshape(shape))

    def ints(*values):
        return paddle.to_tensor(list(values), "int64")

    def n(x, axis=0):
        return paddle.shape(x)[axis]

    def each(module, names):
        return {name: getattr(module, name) for name in names.split()}

    def written(x, index, value):
        x = x * 1
        if paddle.in_dynamic_mode() or not hasattr(paddle.static, "setitem"):
            x[index] = value
            return x
        return paddle.static.setitem(x, index, value)

    def counted(r):
        def step(count, total):
            return count + 1, total * 0.5 + r

        start = paddle.zeros([], "int64")
        return flow.while_loop(lambda count, _: count < n(r).astype("int64"), step, [start, r * 2])

    unary = each(
        paddle,
        """abs asinh atan ceil cos cosh erf exp expm1 floor isfinite isinf isnan neg round sign sin
        sinh square tan tanh trunc zeros_like ones_like assign""",
    ) | each(
        F,
        """celu elu gelu hardshrink hardsigmoid hardswish hardtanh leaky_relu log_sigmoid
        log_softmax mish relu relu6 selu sigmoid silu softmax softplus softshrink softsign swish
        tanhshrink thresholded_relu""",
    )
    positive = each(paddle, "acos asin atanh log log10 log1p log2 reciprocal rsqrt sqrt")
    binary = each(
        paddle,
        """add subtract multiply divide maximum minimum remainder equal not_equal less_than
        less_equal greater_than greater_equal""",
    )
    logical = each(paddle, "logical_and logical_or logical_xor bitwise_and bitwise_or bitwise_xor")
    reductions = each(paddle, "sum mean max min prod logsumexp argmax argmin")
    return {
        "unary": lambda r: [f(r) for f in unary.values()],
        "positive": lambda r: [f(F.sigmoid(r)) for f in positive.values()],
        "binary": lambda r: [f(r, w(8)) for f in binary.values()],
        "logical": lambda r: [f(r > 0, r < 1) for f in logical.values()],
        "negations": lambda r: [paddle.logical_not(r > 0), paddle.bitwise_not(r > 0)],
        "numbers": lambda r: [2 - r, r / 3, 1 / r, r**2, r.abs() ** 1.5, r.abs() ** r, r > 0.5],
        "integers": lambda i: [i // 2, i % 3, i * 2 + 1, i == 1, i.astype("float32"), -i],
        "scale": lambda r: [paddle.scale(r, 2.0, 1.0, False), r.clip(-1, 1), r.clip(min=0)],
        "where": lambda r: [paddle.where(r > 0, r, w(8)), paddle.full_like(r, float("-inf"))],
        "reductions": lambda r: [f(r, axis=1) for f in reductions.values()],
        "whole_reductions": lambda r: [f(r) for f in reductions.values()],
        "kept_axes": lambda r: [r.mean([1, 2], True), (r > 0).any(-1), (r > 0).all(1, True)],
        "statistics": lambda r: [r.var(-1), F.normalize(r, axis=-1), paddle.norm(r, 1, 1)],
        "running": lambda r: [r.cumsum(1), r.cumsum(), r.cumprod(-1)],
        "ordering": lambda r: [*r.topk(2), *r.topk(3, 1, False), r.argsort(-1), r.sort(1, True)],
        "products": lambda r: [
            r @ w(8, 3),
            paddle.matmul(r, r, transpose_y=True),
            paddle.bmm(r, r.transpose([0, 2, 1])),
            F.linear(r, w(8, 3), w(3)),
        ],
        "einsum": lambda r: [paddle.einsum("bik,bjk->bij", r, r)],
        "reshapes": lambda x: [
            x.reshape([0, -1, 2]),
            x.reshape([n(x), 2, -1]),
            x.flatten(1, 2),
            x.unsqueeze([0, -1]).squeeze(0),
            x.transpose([0, 2, 3, 1]),
        ],
        "slices": lambda x: [x[:, 1], x[..., 1:-1], x[:, ::2, None], x[:, :, ::-1], x[-1, 0, 2]],
        "measured_slices": lambda r: [r[:, : n(r)], w(9, 2)[: n(r)], r[n(r) - 1]],
        "writes": lambda r: [written(r, np.s_[:, 1], 2.0), written(r, np.s_[:, ::2], w(8))],
        "joins": lambda r: [paddle.concat([r, r * 2], 1), paddle.stack([r, -r], -1)],
        "splits": lambda r: [*r.split(2, -1), *r.split([1, -1], 1), *r.unbind(1), *r.unstack(2)],
        "repeats": lambda r: [
            r.tile([1, 2, 1]),
            w(1, 8).expand([n(r), 8]),
            w(8).expand_as(r),
            r.flip([1]),
            r.roll(2, 2),
        ],
        "triangles": lambda r: [paddle.tril(r), paddle.triu(r, 1)],
        "creation": lambda r: [
            paddle.zeros([n(r), 3]),
            paddle.arange(n(r)),
            paddle.arange(1, 7, 2, "float32"),
            paddle.linspace(0, 1, 5),
            paddle.eye(3),
            paddle.numel(r),
            *paddle.meshgrid(w(2), w(3)),
        ],
        "lookups": lambda r, i: [
            F.embedding(i, w(4, 3)),
            F.embedding(i, w(4, 3), padding_idx=1),
            F.one_hot(i, 4),
            paddle.gather(r, ints(2, 0), 1),
            paddle.index_select(r, ints(1, 1, 3), 2),
            paddle.take_along_axis(r, i.unsqueeze(-1), 2),
        ],
        "picks": lambda r, i: [
            paddle.gather_nd(r, ints(0, 1, 0, 3).reshape([2, 2])),
            paddle.index_sample(r[:, 0], i),
            paddle.scatter(w(3, 8), ints(2, 0), r[0, :2]),
        ],
        "masks": lambda r: [paddle.masked_select(r, r > 0), paddle.nonzero(r > 1)],
        "padding": lambda x: [
            F.pad(x, [1, 2, 0, 1], value=1.5),
            F.pad(x, [1, 1, 2, 0], "reflect"),
            F.pad(x, [0, 0, 1, 0, 0, 2, 0, 0]),
        ],
        "convolutions": lambda x: [
            F.conv2d(x, w(6, 4, 3, 3), w(6), 2, 1),
            F.conv2d(x, w(4, 1, 3, 3), padding="SAME", groups=4),
            F.conv2d(x, w(6, 2, 2, 3), padding=[1, 0, 2, 1], dilation=2, groups=2),
            F.conv2d(x, w(3, 8, 1, 1), data_format="NHWC"),
            F.conv1d(x[:, :, 0], w(2, 4, 3), padding=1),
            F.conv3d(x.unsqueeze(1), w(2, 1, 2, 2, 2)),
        ],
        "transposed": lambda x: [
            F.conv2d_transpose(x, w(4, 3, 2, 2), w(3), 2),
            F.conv2d_transpose(x, w(4, 1, 3, 3), None, 2, 1, 1, groups=4),
        ],
        "pooling": lambda x: [
            F.max_pool2d(x, 3, 2, 1),
            F.max_pool2d(x, 3, 2, ceil_mode=True),
            F.avg_pool2d(x, 2),
            F.avg_pool2d(x, 3, 2, 1),
            F.avg_pool2d(x, 3, 2, 1, exclusive=False),
            F.adaptive_avg_pool2d(x, 1),
            F.adaptive_avg_pool2d(x, [4, 3]),
            F.adaptive_max_pool2d(x, 2),
        ],
        "resizing": lambda x: [
            F.interpolate(x, scale_factor=2),
            F.interpolate(x, [5, 11]),
            F.interpolate(x, [9, 5], mode="bilinear"),
            F.interpolate(x, paddle.shape(x)[2:] * 2, mode="bilinear", align_corners=True),
            F.interpolate(x, scale_factor=1.5, mode="bicubic"),
            F.pixel_shuffle(x, 2),
        ],
        "norms": lambda x: [
            F.batch_norm(x, w(4), w(4) + 2, w(4), w(4)),
            F.layer_norm(x, [6, 8], w(48), w(48)),
            F.group_norm(x, 2, weight=w(4), bias=w(4)),
            F.instance_norm(x, weight=w(4), bias=w(4)),
        ],
        "inferring": lambda x: [
            F.dropout(x, 0.3, training=False),
            F.dropout(x, 0.3, training=False, mode="downscale_in_infer"),
            F.prelu(x, w(4)),
        ],
        "cross_entropy": lambda r, i: [
            F.cross_entropy(r, i),
            F.cross_entropy(r, i, ignore_index=1),
            F.cross_entropy(r, i, w(8).abs(), reduction="none"),
            F.cross_entropy(r.transpose([0, 2, 1]), i[:, None], axis=1, reduction="sum"),
            F.cross_entropy(r, F.softmax(r * r), soft_label=True),
            F.nll_loss(r[:, 0], i[:, 0], w(8).abs()),
        ],
        "binary_losses": lambda r: [
            F.binary_cross_entropy(F.sigmoid(r), F.sigmoid(r.flip(1))),
            F.binary_cross_entropy_with_logits(r, F.sigmoid(r.flip(1)), reduction="none"),
            F.binary_cross_entropy_with_logits(r, F.sigmoid(r.flip(1)), pos_weight=w(8).abs()),
            F.smooth_l1_loss(r, r.flip(1), "none", 0.5),
        ],
        "spectra": lambda x: [
            paddle.fft.fftn(x, axes=[1, 3]).real(),
            paddle.fft.ifft(paddle.complex(x, x * x).conj(), norm="forward").imag(),
            paddle.fft.irfft2(paddle.fft.rfft2(x, norm="ortho") * 2, [6, 8]),
            paddle.fft.hfft(paddle.fft.ihfft(x), 7).abs(),
            paddle.as_real(paddle.as_complex(x[..., :2])),
        ],
        "unpooling": lambda x: [F.max_unpool2d(*F.max_pool2d(x, 2, return_mask=True), 2)],
        "affine_grid": lambda r, x: [F.affine_grid(r[:, :2, :3], paddle.shape(x), False)],
        "volumes": lambda x: [
            F.interpolate(x.unsqueeze(1), [3, 7, 5], mode="trilinear", data_format=layout)
            for layout in ("NCDHW", "NDHWC")
        ],
        "searchsorted": lambda r: [paddle.searchsorted(w(8).sort(), r, right=True)],
        "branch": lambda r: [flow.cond(n(r) > 2, lambda: r * 2, lambda: r.exp())],
        "loop": counted,
    }


def traced_cases(paddle):
    """Layers, and functions with Python's control flow, which only `jit.save` can export."""
    nn, F = paddle.nn, paddle.nn.functional
    paddle.seed(1)

    def evaluated(layer):
        layer.eval()
        return layer

    cnn = evaluated(
        nn.Sequential(
            nn.Conv2D(4, 8, 3, padding=1),
            nn.BatchNorm2D(8),
            nn.ReLU(),
            nn.MaxPool2D(2),
            nn.Conv2D(8, 8, 3, padding=1, groups=8),
            nn.Hardswish(),
            nn.AdaptiveAvgPool2D(1),
            nn.Flatten(),
            nn.Dropout(0.5),
            nn.Linear(8, 3),
        )
    )
    table = nn.Embedding(4, 8)
    encoder = evaluated(nn.TransformerEncoder(nn.TransformerEncoderLayer(8, 2, 16), 2))
    lstm, gru = nn.LSTM(8, 3, 2, "bidirect"), nn.GRU(8, 3, direction="bidirect")

    def recurrent(r, i):
        y, (h, c) = lstm(r, sequence_length=i[:, 0] + 1)
        return [y, h, c, *gru(r), lstm(r[:, :1].tile([1, 2, 1]).reshape([-1, 2, 8])[:2])[0]]

    def by_value(r):
        if r.mean() > 0:
            return [r * 2]
        return [r - 1]

    def by_size(r):
        y = r + 1
        if r.shape[0] > 2:
            y = y.exp()
        for k in range(len(r)):
            y = y + r[k].sum()
        return [y]

    def in_place(r):
        y = r * 1
        row = y[:, 0]
        y[:, 0, 1:3] = 5.0
        y[:, -1] += row
        y.transpose([0, 2, 1])[:, 7] = 0.0
        y[y > 6] = -1.0
        return [y, row * 1]

    def extents(x):
        batch, _, height, width = x.shape
        rows = x.reshape([batch, 4, height * width])[:, :, : width // 2]
        grown = F.interpolate(x, [int(height * 1.5), width + 1], mode="bilinear")
        return [rows / width, grown, paddle.ones([batch, height]), paddle.arange(width) * batch]

    spread = paddle.randn([4, 2, 3, 3])

    def folded(x):
        sizes, window = x.shape[2:], ([2, 3], [1, 2], [1, 0], [2, 1])
        pooled, places = F.max_pool2d(x, 2, return_mask=True)
        return [
            F.fold(F.unfold(x, *window), sizes, *window),
            F.max_unpool2d(pooled, places, 2),
            F.conv2d_transpose(pooled, spread, stride=2, padding=1, output_size=sizes),
            F.max_unpool2d(pooled, places, 2, output_size=x.shape),
        ]

    def own_filters(x):
        batch, channels, height, width = x.shape
        filters = x[:, :, :2, :3].reshape([batch * 2, 2, 2, 3])
        joined = x.reshape([1, batch * channels, height, width])
        return [F.conv2d(joined, filters, None, [2, 1], [1, 0], [1, 2], batch * 2)]

    def windows(x):
        height, width = paddle.shape(x)[2], x.shape[3]
        wide = int(np.ceil(width / 5)) * 5
        y = F.pad(x, [0, 0, 0, 0, 1, height % 4, -1, wide - width], value=2.0)
        y = y.reshape([-1, 4, height + height % 4 + 1, wide - 1])
        assert y.shape[2] % 2 == 1
        if y.shape[3] < 4:
            raise ValueError("too narrow")
        rows = y[:, :, : min(y.shape[2], 100), : max(2, width // 2)]
        return [rows / math.sqrt(width), F.pad(x, [width, 1]), paddle.full([width], "0.5")]

    def shrunk(x):
        height, y = paddle.shape(x)[2], x
        left = height
        while left > 2:
            y = F.avg_pool2d(y, 3, 2, 1)
            left = paddle.shape(y)[2]
        while left > 2:
            y, left = y * 2, left - 1
        for gain in (0.5, 1.5):  # loops that start from the same values and condition
            z, left = x, height
            while left > 3:
                z, left = z * gain, left - 1
            y = y + z.mean()
        return [y, x * height.astype("float32")]

    def rows(r, i):
        first = paddle.scatter(r[0], i[0, :1], r[-1])
        beams = F.gather_tree(i.tile([2, 1, 1]), i.flip(1).tile([2, 1, 1]))
        flags = paddle.take_along_axis(r[..., 0] > 0, i, 1)
        return [
            first,
            beams,
            flags,
            F.layer_norm(r, r.shape[1:]),
            r[:1].squeeze(0).transpose([1, 0]),
        ]

    return {
        "folded": folded,
        "own_filters": own_filters,
        "windows": windows,
        "rows": rows,
        "shrunk": shrunk,
        "cnn": lambda x: [cnn(x)],
        "transformer": lambda i: [encoder(table(i))],
        "recurrent": recurrent,
        "by_value": by_value,
        "by_size": by_size,
        "in_place": in_place,
        "extents": extents,
    }


def read_only_cases(paddle):
    """Functions whose operators Sampan reads, but writes as others or not at all."""
    F = paddle.nn.functional
    return {
        "pairs": lambda r: [
            paddle.lerp(r, r * r, 0.3),
            paddle.heaviside(r, r),
            paddle.dist(r, r * r, 3),
            paddle.isclose(r, r * r, atol=0.5),
            paddle.cross(r[..., :3], r[..., 3:6], -1),
            paddle.kron(r[0], r[1]),
            paddle.mv(r[0], r[1, 0]),
            paddle.addmm(r[0, :, :5], r[0], r[1].T, 0.5, 2.0),
            F.bilinear(r[:, 0, :5], r[:, 1], r[:2]),
        ],
        "singles": lambda r, x: [
            paddle.logit(F.sigmoid(r), 0.2),
            paddle.trace(r, 1, 1, 2),
            paddle.norm(r, "fro", [1, 2]),
            paddle.diag_embed(r, 1),
            paddle.crop(r, [2, 3, 4], [1, 0, 2]),
            *paddle.kthvalue(r, 2, 1),
            F.maxout(x, 2),
            F.temporal_shift(x[:2], 2),
            paddle.signal.frame(r, 3, 2),
            F.fold(r[0, :4].reshape([1, 4, 8]), [3, 5], 2),
        ],
        "running": lambda r: [*paddle.cummax(r, 1), *paddle.cummin(r, -1)],
        "positions": lambda r, i: [
            paddle.index_add(r, i[0], 1, r),
            paddle.repeat_interleave(r, i[0], 1),
            F.sequence_mask(i[:, 0], paddle.shape(r)[1]),
            *paddle.unique(i, True, True, True),
            paddle.unique(i % 2, axis=1),
        ],
        "swiglu": lambda r: [F.swiglu(r), F.swiglu(r, r * r)],
        "decoding": lambda r, i: [
            *paddle.text.viterbi_decode(r[..., :5], r[0, :, 3:], i[:, 0] + 2),
            F.gather_tree(i.tile([2, 1, 1]), i.flip(1).tile([2, 1, 1])),
        ],
    }


def specs(paddle, function):
    """Specifications of a function's inputs, with only the channels and features known."""
    shapes = {"x": [None, 4, None, None], "r": [None, None, 8], "i": [None, None]}
    names = inspect.signature(function).parameters
    return [paddle.static.InputSpec(shapes[k], inputs(1)[k].dtype, k) for k in names]


def detection_cases(paddle):
    """Functions of detection models, for a batch of three."""
    ops, rng = paddle.vision.ops, np.random.default_rng(0)

    def drawn(*shape):
        return paddle.assign(rng.random(shape, "float32"))

    def boxes_of(x):
        corner = paddle.nn.functional.sigmoid(x[..., :2])
        return paddle.concat([corner * 4, corner * 4 + 2], -1)

    def suppressed(r):
        scores = paddle.nn.functional.softmax(r[..., 4:].transpose([0, 2, 1]), 1)
        return boxes_of(r), scores

    def yolo(x):
        sizes = paddle.full([3, 2], 64, "int32")
        return ops.yolo_box(x.tile([1, 4, 1, 1])[:, :14, :, :6], sizes, [4, 6, 9, 8], 2, 0.3, 8)

    def regions(pool, x, r):
        counts, boxes = paddle.full([3], 5, "int32"), boxes_of(r).reshape([-1, 4])
        return [pool(x, boxes, counts, 2)]

    def priors(x):
        boxes, variances = ops.prior_box(x, x.tile([1, 1, 4, 4]), [4.0], [9.0], [2.0], flip=True)
        flat = boxes.reshape([-1, 4])
        moved = ops.box_coder(
            flat, variances.reshape([-1, 4]), drawn(2, 192, 4), "decode_center_size"
        )
        return [boxes, variances, moved]

    def proposals(x, r):
        anchors, sizes = boxes_of(drawn(6, 8, 1, 4)), paddle.full([3, 2], 9.0)
        given = x[:, :1], x * 0.3, sizes, anchors, drawn(6, 8, 1, 4)
        boxes, scores, counts = ops.generate_proposals(*given, 9, 5, return_rois_num=True)
        levels, order, shares = ops.distribute_fpn_proposals(boxes, 2, 3, 3, 2, rois_num=counts)
        return [scores + r.mean(), *levels, order, *shares]

    return {
        "proposals": proposals,
        "yolo": yolo,
        "roi_align": lambda x, r: regions(ops.roi_align, x, r),
        "roi_pool": lambda x, r: regions(ops.roi_pool, x, r),
        "priors": priors,
        "deformable": lambda x: [
            ops.deform_conv2d(x, x.tile([1, 2, 1, 1])[:, :, 1:, 1:], drawn(2, 4, 2, 2))
        ],
        "nms": lambda r: [ops.nms(boxes_of(r).reshape([-1, 4]), 0.3)],
        "matrix_nms": lambda r: ops.matrix_nms(*suppressed(r), 0.2, 0.1, 4, 6, return_index=True),
        "multiclass_nms": lambda r: _multiclass_nms(paddle, *suppressed(r)),
    }


def _multiclass_nms(paddle, boxes, scores):
    """It has no public function."""
    attrs = {"score_threshold": 0.15, "nms_top_k": 4, "keep_top_k": 7, "nms_threshold": 0.3}
    attrs |= {"normalized": False, "nms_eta": 1.0, "background_label": 1}
    if paddle.in_dynamic_mode() or type(boxes).__name__ == "Value" or paddle.__name__ == "sampan":
        return paddle._C_ops.multiclass_nms3(boxes, scores, None, *attrs.values())
    kinds = {"Out": "float32", "Index": "int32", "NmsRoisNum": "int32"}
    outputs = {slot: boxes.block.create_var(dtype=dtype) for slot, dtype in kinds.items()}
    inputs = {"BBoxes": boxes, "Scores": scores}
    boxes.block.append_op(type="multiclass_nms3", inputs=inputs, outputs=outputs, attrs=attrs)
    return list(outputs.values())
