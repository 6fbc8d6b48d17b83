"""Plans a graph as stages of kernel calls over one arena."""
