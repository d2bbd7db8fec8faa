"""The traits that a user suspects: how they are scored, and whether the model leans on them."""
