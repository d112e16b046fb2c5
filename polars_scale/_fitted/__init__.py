"""Learning a graph, and the frozen result."""
