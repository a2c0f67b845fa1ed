"""From bytes to pixels to tensors to results. Nothing here imports Spark."""
