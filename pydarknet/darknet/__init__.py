"""Darknet's file formats, and the lowering of its sections to a graph. Every Darknet quirk ends here."""
