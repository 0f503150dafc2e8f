"""One case from scan to folder, and many cases on an executor."""
