"""People's own tables: files in, typed data frames out."""
