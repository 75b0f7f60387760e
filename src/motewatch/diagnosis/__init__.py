"""From expected values to evidence, incidents, trust and aggregates."""
