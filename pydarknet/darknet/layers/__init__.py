"""The lowering function of each section type. Each one reads the options, emits ops and returns the output."""

from collections.abc import Callable

from pydarknet.darknet.builder import LayerBuilder, Tensor
from pydarknet.darknet.layers import elementwise, filters, heads, joins, spatial

LOWERINGS: dict[str, Callable[[LayerBuilder], Tensor]] = {
    "convolutional": filters.convolutional,
    "deconvolutional": filters.deconvolutional,
    "connected": filters.connected,
    "local": filters.local,
    "batchnorm": filters.batchnorm,
    "implicit": filters.implicit,
    "maxpool": spatial.maxpool,
    "local_avgpool": spatial.local_avgpool,
    "avgpool": spatial.avgpool,
    "upsample": spatial.upsample,
    "reorg": spatial.reorg,
    "reorg3d": spatial.reorg,
    "crop": spatial.crop,
    "route": joins.route,
    "shortcut": joins.shortcut,
    "scale_channels": joins.scale_channels,
    "sam": joins.sam,
    "activation": elementwise.activation,
    "logistic": elementwise.logistic,
    "l2norm": elementwise.l2norm,
    "lrn": elementwise.lrn,
    "softmax": elementwise.softmax,
    "dropout": elementwise.dropout,
    "empty": elementwise.identity,
    "cost": elementwise.identity,
    "yolo": heads.yolo,
    "Gaussian_yolo": heads.yolo,
    "region": heads.region,
    "detection": heads.detection,
}
