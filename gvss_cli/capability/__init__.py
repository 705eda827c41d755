"""Who is best where: the map, its models and their staleness."""
