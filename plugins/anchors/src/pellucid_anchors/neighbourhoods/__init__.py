"""The inputs around a row, from which samples are drawn."""
