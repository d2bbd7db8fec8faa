"""From points to the answers that the user reads."""
