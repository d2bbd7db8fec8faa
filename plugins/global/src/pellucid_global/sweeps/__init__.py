"""The model's answers for changed copies of every row."""
