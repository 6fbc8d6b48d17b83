"""Reads Darknet's model files, and lowers (converts) the sections of a cfg to a graph of ops."""
