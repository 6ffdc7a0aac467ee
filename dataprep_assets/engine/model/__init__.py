"""The values that the engine works with: kinds, steps, tasks and the graph."""
