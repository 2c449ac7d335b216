"""Text cleaning: extracts what a person wrote from a row, and splits it into passages and words."""
