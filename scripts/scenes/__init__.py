"""Seeded scenes of QR codes, barcodes and ArUco markers: the training data of the bundled model."""
