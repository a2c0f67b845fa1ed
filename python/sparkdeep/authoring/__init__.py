"""Making model folders. Needs the `authoring` extra."""
