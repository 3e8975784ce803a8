"""A reader for each instrument format, and the table that chooses among them."""
