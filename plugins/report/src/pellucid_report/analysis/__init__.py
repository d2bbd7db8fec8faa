"""What the report measures. Each module gives numbers, and the findings among them for the summary."""
