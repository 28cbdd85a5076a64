"""Cases in memory: what one is, a picture or a row of a table, and data sets of them."""
