"""Each module here is a benchmark of time or memory."""
