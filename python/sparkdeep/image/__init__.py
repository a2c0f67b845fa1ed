"""Images in DataFrames."""
