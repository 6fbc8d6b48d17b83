"""A `detect` run's two parallel stages, as one thing that can be sent to another machine."""

from dataclasses import dataclass

from pydarknet.data.sources import Item
from pydarknet.models.history import cfg_identity
from pydarknet.models.locate import ModelFiles
from pydarknet.pipeline.detecting import DetectStage
from pydarknet.pipeline.records import Outcome, Record
from pydarknet.pipeline.rendering import RenderStage
from pydarknet.support.reading import file_sha256


@dataclass(frozen=True)
class VideoOptions:
    every: int = 1
    reconnect: bool = False
    segment_seconds: float = 600


@dataclass(frozen=True)
class DetectJob:
    detect: DetectStage
    render: RenderStage
    video: VideoOptions = VideoOptions()

    def __call__(self, item: Item) -> Outcome:
        return self.render(self.detect.image(item))

    def settings(self, files: ModelFiles) -> Record:
        """All that decides the records and the saved files, by option name. A resumed run must have the same."""
        detector = self.detect.detector
        options = self.detect.options
        return {
            "cfg": cfg_identity(files.cfg),
            "weights": files.zoo.sha256 if files.zoo and not files.weights else file_sha256(files.require_weights()),
            "names": [*detector.names],
            "size": [*detector.network.size],
            "letterbox": detector.letterbox,
            "resize": detector.resize,
            "precision": detector.network.precision,
            "conf": options.conf,
            "nms": options.nms,
            "classes": options.classes and sorted({*options.classes}),
            "agnostic-nms": options.agnostic_nms,
            "flip": options.flip,
            "tile": bool(options.tiling),
            "tile-size": options.tiling and [*options.tiling.size],
            "tile-overlap": options.tiling and options.tiling.overlap,
            "autocontrast": options.autocontrast,
            "every": self.video.every,
            "save": sorted(self.render.outputs.kinds),
            "line-width": self.render.line_width,
            "hide-labels": self.render.hide_labels,
        }
