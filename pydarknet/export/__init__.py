"""Export of models to ONNX files. It needs the `onnx` extra."""

from pydarknet.export.writer import Export, export_onnx

__all__ = ["Export", "export_onnx"]
