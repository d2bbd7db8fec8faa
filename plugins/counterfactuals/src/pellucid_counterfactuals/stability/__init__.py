"""Whether an answer lasts when the model is trained again, or replaced."""
