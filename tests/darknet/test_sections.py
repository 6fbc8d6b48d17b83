"""Options that no recorded case covers, against the format's definition worked out by hand."""

from pathlib import Path

import numpy as np
import pytest

from pydarknet import DarknetWarning, Network
from pydarknet.vision.decoding import decode


@pytest.fixture(params=["cpu", "reference"])
def load(request):
    def load(sections, shape, weights=(), header=(0, 2, 5, 0, 0)):
        Path("m.cfg").write_text(
            "[net]\nchannels={}\nheight={}\nwidth={}\n".format(*shape) + sections.replace(" ", "\n")
        )
        Path("m.weights").write_bytes(np.array(header, "<i4").tobytes() + np.array(weights, "<f4").tobytes())
        return Network.load("m.cfg", "m.weights", backend=request.param)

    return load


@pytest.fixture
def run(load):
    def run(sections, x, *weights, **settings):
        x = np.array(x, np.float32)
        return load(sections, x.shape, *weights, **settings).forward(x[None])[0][0]

    return run


def counting(*shape):
    return np.arange(np.prod(shape), dtype=np.float32).reshape(shape)


def test_old_reorg_order(run):
    expected = [0, 2, 8, 10, 1, 3, 9, 11, 4, 6, 12, 14, 5, 7, 13, 15]
    assert run("[reorg] stride=2", counting(4, 2, 2)).ravel().tolist() == expected


def test_reversed_reorg_undoes_reorg3d(run):
    x = counting(3, 4, 6)
    np.testing.assert_array_equal(run("[reorg3d] stride=2 [reorg] stride=2 reverse=1", x), x)


def test_reversed_reorg3d_scrambles_as_darknet_does(run):
    x = counting(16, 2, 3)
    channels, height, width = (4, 4, 6)
    expected = np.zeros(x.size)
    for index, (k, j, i) in enumerate(np.ndindex(channels, height, width)):
        expected[i * 2 + k % 2 + width * 2 * (j * 2 + k // 2)] = index
    np.testing.assert_array_equal(run("[reorg3d] stride=2 reverse=1", x).ravel(), expected)


def test_reorg_flatten_and_extra(run):
    x = counting(2, 2, 3)
    np.testing.assert_array_equal(run("[reorg] flatten=1", x).ravel(), x.transpose(1, 2, 0).ravel())
    assert run("[reorg] extra=2", x).ravel().tolist() == [*range(12), 0, 0]


@pytest.mark.parametrize("size", [3, 4])
def test_lrn(run, size):
    x = counting(6, 1, 2) / 3
    sums = [(x[max(c - (size - 1) // 2, 0) : c + size // 2 + 1] ** 2).sum(0) - x[size // 2] ** 2 for c in range(6)]
    expected = x * (2 + 0.1 * np.array(sums)) ** -0.5
    np.testing.assert_allclose(run(f"[lrn] size={size} alpha=0.1 beta=0.5 kappa=2", x), expected, rtol=1e-5)


def test_implicit_scales_channels(run):
    y = run("[empty] [implicit] filters=2 [scale_channels] from=0", np.ones((2, 1, 2)), [3, 5])
    assert y.tolist() == [[[3, 3]], [[5, 5]]]


def test_transposed_connected(run):
    cfg = "[connected] output=2 activation=linear"
    x = [[[1]], [[10]], [[100]]]
    weights = [0, 0, 1, 2, 3, 4, 5, 6]
    assert run(cfg, x, weights).ravel().tolist() == [321, 654]
    assert run(cfg, x, weights, header=(0, 1001, 0, 0, 0)).ravel().tolist() == [531, 642]


def test_batchnorm_with_and_without_a_stored_bias(run):
    assert run("[batchnorm]", [[[5]]], [7, 3, 1, 4]) == pytest.approx(13, abs=1e-3)
    assert run("[batchnorm]", [[[5]]], [3, 1, 4]) == pytest.approx(6, abs=1e-3)


def test_layers_that_are_not_loaded(run):
    conv = "[convolutional] filters=2 activation=linear"
    with pytest.warns(DarknetWarning, match="not-loaded"):
        assert run(f"{conv} dontload=1", [[[5]]]).ravel().tolist() == [0, 0]
    with pytest.warns(DarknetWarning, match="not-loaded"):
        assert run(f"{conv} numload=1", [[[5]]], [1, 2]).ravel().tolist() == [11, 0]
    with pytest.warns(DarknetWarning, match="not-loaded"):
        y = run(f"{conv} batch_normalize=1 dontloadscales=1", [[[1]]], [0, 0, 1, 2])
    np.testing.assert_allclose(y.ravel(), np.array([1, 2]) / np.sqrt(1e-5), rtol=1e-5)


def test_bin_output_drops_the_activation_unless_the_layer_is_routed(run):
    conv = "[convolutional] xnor=1 bin_output=1 activation=relu"
    assert run(conv, [[[-3]]], [0, 2]) == -2
    assert run(f"{conv} [route] layers=-1", [[[-3]]], [0, 2]) == 0


def test_padded_pointwise_convolution(run):
    y = run("[convolutional] padding=1 activation=linear", [[[2]]], [1, 3])
    assert y[0].tolist() == [[1, 1, 1], [1, 7, 1], [1, 1, 1]]


def test_deconvolution_padded_past_its_size(run):
    y = run("[deconvolutional] size=1 padding=1 activation=linear", counting(1, 3, 3), [0, 2])
    assert y.tolist() == [[[8]]]


def test_pool_that_overhangs_its_input(run):
    assert run("[maxpool] size=2 stride=2 padding=0", [[[4]]]) == 4


def test_unnormalized_shortcut_weights(run):
    assert run("[empty] [shortcut] from=0 weights_type=per_feature", [[[2]]], [3, 4]) == 14


def test_softmax_tree(run):
    Path("t.tree").write_text("a -1\nb -1\nc 0\nd 0\ne 0\n")
    np.testing.assert_allclose(
        run("[softmax] tree=t.tree", np.zeros((5, 1, 1))).ravel(), [1 / 2] * 2 + [1 / 3] * 3, rtol=1e-6
    )


def boxes(network, x, threshold=0.1):
    outputs = network.forward(np.array(x, np.float32).reshape(1, -1, 1, 1))
    return decode(network.architecture.heads, [output[0] for output in outputs], network.size, threshold).rows


@pytest.mark.parametrize(("point", "centre"), [("center", 0.5), ("left_top", 0.7), ("right_bottom", 0.3)])
def test_gaussian_point(load, point, centre):
    network = load(f"[Gaussian_yolo] classes=1 anchors=.4,.4 yolo_point={point}", (10, 1, 1))
    np.testing.assert_allclose(boxes(network, [0] * 8 + [30, 30]), [[0, 0.5, centre, centre, 0.4, 0.4]], atol=1e-6)


def test_region_classfix(load):
    x = [0, 0, 0, 0, -0.1, 1]
    region = "[region] classes=1 anchors=1,1"
    assert len(boxes(load(region, (6, 1, 1)), x)) == 1
    assert len(boxes(load(f"{region} classfix=-1", (6, 1, 1)), x)) == 0


def test_v1_softmax(load):
    network = load("[detection] side=1 classes=2 coords=4 softmax=1 sqrt=1", (7, 1, 1))
    found = boxes(network, [np.log(3), 0, 0.8, 0.5, 0.25, 0.5, 0.6], 0.3)
    np.testing.assert_allclose(found, [[0, 0.6, 0.5, 0.25, 0.25, 0.36]], atol=1e-6)


def test_loss_keys_are_kept(load):
    network = load("[yolo] classes=1 anchors=1,1 ignore_thresh=.7 iou_loss=ciou", (6, 1, 1))
    assert network.architecture.heads[0].loss == {"ignore_thresh": 0.7, "iou_loss": "ciou"}
