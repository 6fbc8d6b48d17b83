"""The CPU back end: plans a graph as stages of kernel calls over one arena, and runs them on a team of threads."""
