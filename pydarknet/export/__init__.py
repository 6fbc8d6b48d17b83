"""Models as ONNX files. Needs the `onnx` extra."""

from pydarknet.export.writer import Export, export_onnx

__all__ = ["Export", "export_onnx"]
