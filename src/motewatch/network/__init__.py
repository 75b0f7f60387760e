"""Detection inside a sensor network: topology, radio cost, protocols and their simulator."""
