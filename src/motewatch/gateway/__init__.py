"""MQTT and HTTP in, the SQLite store, alerts out, and the dashboard."""
