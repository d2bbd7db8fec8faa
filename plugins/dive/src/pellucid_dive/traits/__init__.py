"""What a direction leaves behind: a change to make to any images, and a detector of those that have it."""
