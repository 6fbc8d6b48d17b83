"""The last stage of the pipeline, which draws a result and saves its files. It can be called from several threads."""

from dataclasses import replace

from pydarknet.media.images import load_image
from pydarknet.pipeline.options import OutputOptions
from pydarknet.pipeline.result import Failure, Result
from pydarknet.pipeline.writers import WRITERS
from pydarknet.support.arrays import Image


class OutputStage:
    def __init__(self, options: OutputOptions, autocontrast: bool = False) -> None:
        self.options = options
        self.writers = [writer(options.folder) for kind, writer in WRITERS.items() if kind in options.save]
        self.saves_annotated = any(writer.saves_annotated for writer in self.writers)
        self._annotates = options.show or self.saves_annotated
        self._needs_colour = self._annotates or any(writer.needs_colour for writer in self.writers)
        self._autocontrast = autocontrast

    def __call__(self, result: Result) -> Result:
        if result.image is None:  # it failed, or an earlier run finished it
            return result
        try:
            image = self._in_colour(result.item.source, result.image)
            result = replace(result, image=image, annotated=self._draw(result, image) if self._annotates else None)
        except Exception as error:
            if result.is_video_frame:  # it ends the video, and `VideoRunner` reports it
                raise
            return Result(result.item, failure=Failure.in_source(error, result.item.source))
        if not result.is_resumed:
            result = self._save(result)
        return replace(
            result,
            image=image if self.options.keep_images else None,
            annotated=result.annotated if self.options.show or result.is_video_frame else None,
            overlay=None,
        )

    def _in_colour(self, source: str, image: Image) -> Image:
        """A model with one input channel was given a grey image, but people should see the colours."""
        if self._needs_colour and image.shape[2] != 3:
            return load_image(source, autocontrast=self._autocontrast)
        return image

    def _draw(self, result: Result, image: Image) -> Image:
        if result.overlay:
            image = image.copy()
            result.overlay(image)
        return result.found.draw(image, line_width=self.options.line_width, labels=not self.options.hide_labels)

    def _save(self, result: Result) -> Result:
        saved = result
        try:
            for writer in self.writers:
                saved = writer.save(saved)
        except Exception as error:
            return replace(result, failure=Failure.in_source(error, result.item.source))
        return saved
