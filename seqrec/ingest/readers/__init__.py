"""Files and tables of any format, as rows of text."""
