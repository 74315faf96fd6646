"""From the bytes of a file to columns of times and numbers."""
