"""Images: their layout, photos from files, maps over them, and their segments."""
