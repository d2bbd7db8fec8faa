"""How the columns of a table hang together, so that an answer is a row that could exist."""
