"""The kernel decorator, threads, errors and safe output."""
