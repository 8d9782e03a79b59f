"""What the routes and pages share: models in memory, capacity, limits and scoring."""
