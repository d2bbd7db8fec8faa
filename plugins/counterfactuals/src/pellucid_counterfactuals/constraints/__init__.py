"""What the user allows to change."""
