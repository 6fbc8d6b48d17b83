"""Generates the training data of the bundled model: scenes with QR codes, barcodes and ArUco markers."""
