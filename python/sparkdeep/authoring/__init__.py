"""Making model folders. Only the `from_` modules and the catalog's generator need an extra."""
