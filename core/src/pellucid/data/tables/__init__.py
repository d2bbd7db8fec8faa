"""Tables: their columns, their reference rows, and new batches that are made of their values."""
