"""Read, compute, and hand back a result that can save itself."""
