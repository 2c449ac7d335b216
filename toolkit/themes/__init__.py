"""Finding themes in rows and coding rows with them, on this machine."""
