"""Users' bytes in, checked arrays out."""
