"""From a graph to stages of kernel calls over one arena."""
