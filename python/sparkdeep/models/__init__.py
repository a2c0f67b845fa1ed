"""Model descriptions, the catalog, downloads and the cache. Nothing here imports Spark."""
