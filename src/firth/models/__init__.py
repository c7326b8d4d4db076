"""The public model classes, with their training, loading and query methods."""
