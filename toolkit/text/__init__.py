"""What a person wrote: the cleaned text of a row, its passages and its words."""
