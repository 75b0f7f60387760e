"""The scan's model, applied to readings as they arrive."""
