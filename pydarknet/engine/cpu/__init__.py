"""The CPU back end. It plans a graph as stages of kernel calls over one arena, and runs them on a thread pool."""
