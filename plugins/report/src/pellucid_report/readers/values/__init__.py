"""From cells to the numbers, dates and categories that the model takes."""
